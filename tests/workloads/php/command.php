<?php
// Runs shapes.php. The arguments are the seconds for each shape, and the shapes.
require __DIR__ . '/shapes.php';

function rest()
{
    echo "{}\n";
    fgets(STDIN);
}

echo "ready\n";
fgets(STDIN);
Shop\run((float) $argv[1], array_slice($argv, 2));
array_map('rest', [1]);
