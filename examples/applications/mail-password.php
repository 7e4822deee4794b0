<?php
// Usage: php mail-password.php DSN USER, with the old and the new password on standard input.
// Changes a password in the table that Dovecot reads, as a mail panel would.
declare(strict_types=1);

require '/usr/share/yescrypt/wordpress/yescrypt.php';

[, $dsn, $user] = $argv;
[$old, $new] = [rtrim((string) fgets(STDIN), "\r\n"), rtrim((string) fgets(STDIN), "\r\n")];
$database = new PDO($dsn);
$yescrypt = new Yescrypt('mail-hashes');

$query = $database->prepare('SELECT password FROM mailbox WHERE username = ?');
$query->execute([$user]);
$stored = $query->fetchColumn() ?: null;
$query->closeCursor();
try {
    if (!$yescrypt->verify($old, $stored)) {
        fwrite(STDERR, "The name or the old password is wrong.\n");
        exit(1);
    }
    $update = $database->prepare('UPDATE mailbox SET password = ? WHERE username = ?');
    $update->execute(['{CRYPT}' . $yescrypt->hash($new), $user]);
} catch (YescryptUnavailable $failure) {
    fwrite(STDERR, "Try again later: {$failure->getMessage()}\n");
    exit(75);
}
