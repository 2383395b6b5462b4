<?php
// Has Composer index the installed classes. Usage: composer.php SECONDS [FILE FOR EXCIMER]
require '/usr/share/php/Composer/autoload.php';

use Symfony\Component\Console\Input\StringInput;
use Symfony\Component\Console\Output\NullOutput;

function index(float $seconds): void
{
    for ($end = microtime(true) + $seconds; microtime(true) < $end;) {
        $composer = new Composer\Console\Application();
        $composer->setAutoExit(false);
        $composer->setCatchExceptions(false);
        $composer->run(new StringInput('dump-autoload --optimize --no-interaction'), new NullOutput());
    }
}

putenv('COMPOSER_HOME=' . getcwd());
putenv('COMPOSER_ALLOW_SUPERUSER=1');
putenv('COMPOSER_DISABLE_NETWORK=1');
$project = ['name' => 'a/b', 'version' => '1', 'autoload' => ['classmap' => ['/usr/share/php']]];
file_put_contents('composer.json', json_encode($project));
index(1);
echo "ready\n";
$profiler = new ExcimerProfiler();
if (isset($argv[2])) {
    fgets(STDIN);
    $profiler->setPeriod(0.005);
    $profiler->setEventType(EXCIMER_CPU);
    $profiler->start();
}
index((float) $argv[1]);
$profiler->stop();
file_put_contents($argv[2], $profiler->getLog()->formatCollapsed());
echo "{}\n";
fgets(STDIN);
