<?php
/**
 * Plugin Name: yescrypt
 * Description: Has yescryptd hash and check passwords, with a ROM and a key that PHP never holds.
 * Version: 0.2.0
 * Requires at least: 6.8
 * Requires PHP: 8.1
 * License: MIT OR Apache-2.0
 *
 * Any other PHP program can require this file for the class Yescrypt. docs/wordpress.md is the
 * manual.
 */

declare(strict_types=1);

/** yescryptd gave no verdict. The password may be right. */
final class YescryptUnavailable extends RuntimeException
{
}

/** A client of yescryptd. Each method that is not static may throw YescryptUnavailable. */
final class Yescrypt
{
    public const MAX_PASSWORD_BYTES = 4096;
    private const SOCKET = '/run/yescrypt/varlink';
    private const TIMEOUT_SECONDS = 30;
    private const CAUSES = [
        'Denied' => 'this process is not in the group that has the key; add it, and restart it',
        'Overloaded' => 'too many calls are waiting',
    ];

    /** Name the group only if the process is in several that have keys. */
    public function __construct(private readonly ?string $group = null)
    {
    }

    /** Whether only yescryptd can check this hash. It may have a label such as {CRYPT}. */
    public static function isProtected(string $hash): bool
    {
        return preg_match('/^(\{[\w-]*CRYPT\})?\$y\$[^$]+\$KEY\.[^$]{30}/i', $hash) === 1;
    }

    /** Makes a hash to store. Throws ValueError for a password that is too long or has a NUL. */
    public function hash(#[SensitiveParameter] string $password): string
    {
        if (!self::isPossible($password)) {
            throw new ValueError('a password has at most 4,096 bytes, and no NUL');
        }
        return $this->call('Hash', ['passwordBase64' => base64_encode($password)])['hash'];
    }

    /** Checks a password. For an unknown user give null, which takes as long as a refusal. */
    public function verify(#[SensitiveParameter] string $password, ?string $hash): bool
    {
        return $this->check($password, $hash, false)['match'] === true;
    }

    /** As verify(), but gives null for a refusal, and for a match the hash to store from now on. */
    public function verifyAndRenew(#[SensitiveParameter] string $password, ?string $hash): ?string
    {
        $answer = $this->check($password, $hash, true);
        if ($answer['match'] !== true) {
            return null;
        }
        $label = strstr((string) $hash, '$y$', true);
        return isset($answer['newHash']) ? $label . $answer['newHash'] : $hash;
    }

    /** Whether the hash should be replaced by a new one, now that its password has matched. */
    public function needsRehash(string $hash): bool
    {
        return !self::isProtected($hash)
            || $this->call('NeedsRehash', ['hash' => $hash])['needed'] === true;
    }

    /** @return array<string, mixed> */
    private function check(#[SensitiveParameter] string $password, ?string $old, bool $renew): array
    {
        if (!self::isPossible($password)) {
            return ['match' => false];
        }
        $question = ['passwordBase64' => base64_encode($password), 'hash' => $old];
        return $this->call('Verify', $question + ['rehash' => $renew]);
    }

    private static function isPossible(#[SensitiveParameter] string $password): bool
    {
        return strlen($password) <= self::MAX_PASSWORD_BYTES && !str_contains($password, "\0");
    }

    /**
     * @param array<string, string|bool|null> $parameters
     * @return array<string, mixed>
     */
    private function call(string $method, #[SensitiveParameter] array $parameters): array
    {
        $message = [
            'method' => "yescrypt.Passwords.$method",
            'parameters' => $parameters + ['group' => $this->group],
        ];
        $text = (string) json_encode($message, JSON_INVALID_UTF8_SUBSTITUTE);
        $answer = json_decode(self::exchange($text), true);
        if (!is_array($answer)) {
            throw self::away('it gave no whole answer');
        }
        if (!isset($answer['error'])) {
            return $answer['parameters'];
        }
        $name = str_replace('yescrypt.Passwords.', '', $answer['error']);
        $cause = $answer['parameters']['cause'] ?? self::CAUSES[$name]
            ?? "it answered $name; upgrade pam_yescrypt";
        throw new YescryptUnavailable("yescryptd cannot answer: $cause");
    }

    private static function exchange(#[SensitiveParameter] string $message): string
    {
        $address = 'unix://' . self::SOCKET;
        $connection = @stream_socket_client($address, $code, $cause, self::TIMEOUT_SECONDS);
        if ($connection === false) {
            throw self::away($cause);
        }
        stream_set_timeout($connection, self::TIMEOUT_SECONDS);
        @fwrite($connection, "$message\0");
        $answer = @stream_get_line($connection, 65536, "\0");
        fclose($connection);
        return (string) $answer;
    }

    private static function away(string $cause): YescryptUnavailable
    {
        $cure = 'check `systemctl status yescryptd-varlink.socket yescryptd`';
        $socket = self::SOCKET;
        return new YescryptUnavailable("yescryptd does not answer at $socket: $cause; $cure");
    }
}

if (!defined('ABSPATH') || !function_exists('add_filter')) {
    return;
}

/** What WordPress asks of yescryptd. If that gives no answer, the request ends with status 503. */
final class YescryptForWordPress
{
    private const BCRYPT_BYTES = 72;

    /**
     * bcrypt ignores the end of a long password, so a new hash of what was typed could keep a
     * typing error. When WordPress goes on to hash such a password, it gets the service's choice.
     *
     * @var array{string, string}|null The password that matched, and the hash to store for it.
     */
    private static ?array $renewal = null;

    public static function check(
        mixed $verdict,
        #[SensitiveParameter] mixed $password,
        mixed $hash,
    ): mixed {
        if (!Yescrypt::isProtected((string) $hash)) {
            return $verdict;
        }
        return self::ask(function (Yescrypt $client) use ($password, $hash): bool {
            if (strlen((string) $password) < self::BCRYPT_BYTES || !$client->needsRehash($hash)) {
                return $client->verify((string) $password, $hash);
            }
            $renewed = $client->verifyAndRenew($password, $hash);
            self::$renewal = $renewed === null ? null : [$password, $renewed];
            return $renewed !== null;
        });
    }

    public static function hash(#[SensitiveParameter] string $password): string
    {
        [$renewal, self::$renewal] = [self::$renewal, null];
        // WordPress's own function also gives a star, and trims.
        if (strlen($password) > Yescrypt::MAX_PASSWORD_BYTES) {
            return '*';
        }
        $password = trim($password);
        if ($renewal !== null && hash_equals($renewal[0], $password)) {
            return $renewal[1];
        }
        return self::ask(function (Yescrypt $client) use ($password): string {
            $hash = $client->hash($password);
            if (!wp_check_password($password, $hash)) {
                $cause = 'another plug-in checks passwords, and refuses our hashes; remove it';
                throw new YescryptUnavailable("yescrypt: $cause");
            }
            return $hash;
        });
    }

    public static function needsRehash(mixed $verdict, mixed $hash): bool
    {
        return self::ask(fn (Yescrypt $client): bool => $client->needsRehash((string) $hash));
    }

    private static function ask(#[SensitiveParameter] Closure $question): string|bool
    {
        try {
            return $question(new Yescrypt(defined('YESCRYPT_GROUP') ? YESCRYPT_GROUP : null));
        } catch (YescryptUnavailable $failure) {
            error_log($failure->getMessage());
            $text = 'Passwords cannot be checked or changed just now. Please try again soon.';
            wp_die($text, 'Temporary failure', ['response' => 503, 'code' => 'yescrypt_away']);
            // A plug-in can make wp_die() return, and the caller must not go on to store anything.
            throw $failure;
        }
    }
}

// WordPress itself goes on checking the old kinds of hash. Our filters run first, so that other
// plug-ins see the true verdict.
add_filter('check_password', 'YescryptForWordPress::check', PHP_INT_MIN, 3);

if (defined('YESCRYPT_LEAVING') && YESCRYPT_LEAVING) {
    // WordPress makes its own hashes again, and replaces each of ours at its user's next login.
} elseif (function_exists('wp_hash_password')) {
    error_log('yescrypt: another plug-in makes new hashes, so they are not protected; remove it');
} else {
    function wp_hash_password(#[SensitiveParameter] mixed $password): string
    {
        return YescryptForWordPress::hash((string) $password);
    }

    add_filter('password_needs_rehash', 'YescryptForWordPress::needsRehash', PHP_INT_MIN, 2);
}
