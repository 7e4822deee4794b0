<?php
// Usage: php passwords.php [HASH] < password. Makes a hash, or checks one, through yescryptd.
declare(strict_types=1);

function yescrypt(string $method, #[\SensitiveParameter] string $password, array $more = []): array
{
    $parameters = ['passwordBase64' => base64_encode($password)] + $more;
    $message = ['method' => "yescrypt.Passwords.$method", 'parameters' => $parameters];
    $service = stream_socket_client('unix:///run/yescrypt/varlink')
        ?: throw new RuntimeException('yescryptd is away');
    fwrite($service, json_encode($message, JSON_THROW_ON_ERROR) . "\0");
    $text = (string) stream_get_line($service, 65536, "\0");
    $answer = json_decode($text, true, flags: JSON_THROW_ON_ERROR);
    return isset($answer['error']) ? throw new RuntimeException($text) : $answer['parameters'];
}

$password = rtrim((string) fgets(STDIN), "\n");
if ($argc === 1) {
    exit(yescrypt('Hash', $password)['hash'] . "\n");
}
// For an unknown user, give null as the hash. Store a newHash in the old one's place.
$verdict = yescrypt('Verify', $password, ['hash' => $argv[1]]);
echo $verdict['newHash'] ?? '';
exit($verdict['match'] ? 0 : 1);
