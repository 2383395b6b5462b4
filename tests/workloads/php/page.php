<?php
// Runs one of shapes.php for a request.
require __DIR__ . '/shapes.php';

Shop\run(0.02, [$_GET['shape']]);
echo 'done';
