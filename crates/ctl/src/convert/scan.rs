//! Finding hashes in any text.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// `@` stands for crypt's alphabet. The first alternative that matches at a place wins.
const PATTERN: &str = r#"(?xmR-u)
    (?<scheme> \{ (?i: BLF-CRYPT | MD5-CRYPT | MD5 ) \} )?
    (?<hash> \$ (?: g?y \$ @+ \$ @* | 7 \$ @+ | [56] \$ (?: rounds=\d+ \$ )? [^$:\s]{0,16}
                  | 1 \$ [^$:\s]{0,8} | 2[abxy] \$ \d\d | 3 \$ | sha1 \$ \d+ \$ @+
                  | md5 (?: [,$] rounds=\d+ )? \$ @* \$? ) \$ @+ )
    # DES has no prefix, so it counts only as a line's second field, or after a scheme.
  | (?: ^ [^:\s,;'"]+ : (?: [!*]+ | \*LK\* )? | \{ (?i: (?: DES- )? CRYPT ) \} )
    (?<des> _ @{19} | @{12} [.26AEIMQUYcgkosw] (?: @{10} [.26AEIMQUYcgkosw] )* ) (?: [:\s,;'"] | $ )
  | (?<digest> \{ (?i: S?SHA (?: 256 | 384 | 512 )? ) \} [0-9A-Za-z+/]{27,} =* )
  | (?<other> \$ [0-9A-Za-z][\w-]{0,15} \$ [./0-9A-Za-z$=+,\\]{10,}
            | \{ [A-Za-z][\w.-]{2,19} \} [./0-9A-Za-z=+\\]{12,}
            | \{ (?i: S?SHA \d* | SCRAM-[\w-]+ ) (?: \. \w+ )? \} [^\s'"]
            | (?: bcrypt (?: _sha256 )? \$ | \{ (?i: bcrypt ) \} ) \$ [./0-9A-Za-z$]{20,}
            | \\ \$ \w+ \\ \$ [./0-9A-Za-z$=\\]{20,}
            | \b (?: [0-9a-fA-F]{128} | [0-9a-fA-F]{64} | [0-9a-fA-F]{40} | [0-9a-fA-F]{32} ) \b
            | \{ (?i: PLAIN | CLEAR | CLEARTEXT ) (?: \. \w+ )? \}
            | (?: pbkdf2_sha\d+ | scrypt | sha1 | md5 ) \$ [\w$./+=]{20,}
            | ^ (?i: userPassword ) :: )
  | (?: ^ | [\t,;'"] ) (?<cell> _ @{19} | @{12} [.26AEIMQUYcgkosw] ) (?: [\t,;'"] | $ )
"#;

static FINDER: LazyLock<Regex> = LazyLock::new(|| regex(&PATTERN.replace('@', "[./0-9A-Za-z]")));
static OPEN_END: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u)SHA\d*\}[0-9a-z+/]+\r?$"));
static PERCENT_ESCAPE: LazyLock<Regex> = LazyLock::new(|| regex("%[0-9A-Fa-f]{2}"));
/// What may follow a digest. Anything else may be an escape, or of another alphabet.
static SEPARATOR: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?-u)^(?:$|[\s'"`,;:|<>)\]}]|\\[nrt'"]|&(?:quot|apos|lt);)"#));
/// A line break, perhaps escaped, and then a line of base64 alone.
static NEXT_PIECE: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"(?-u)^(?:\r|\\r)?(?:\n|\\n)[ \t]*[0-9A-Za-z+/]+=*(?:$|[\r\n\\'"<])"#)
});

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The slices lie in the text.
#[derive(Debug, PartialEq)]
pub enum Found<'a> {
    /// A hash for `crypt()`, after any name of a scheme that Dovecot computes without it.
    Hash { scheme: Option<&'a [u8]>, hash: &'a [u8] },
    /// `{SSHA}` or a relative, scheme included.
    Digest(&'a [u8]),
    /// A hash that is escaped or folded, or its start.
    Cut(&'a [u8]),
    /// What looks like a hash or a password, but is nothing that we can wrap.
    Other(&'a [u8]),
    /// What may be DES, in a place where it may as well be a word.
    Doubtful(&'a [u8]),
}

/// One DES hash in 50,000 looks like this.
fn is_a_word(text: &[u8]) -> bool {
    text[1..].iter().all(u8::is_ascii_lowercase) || text.iter().all(u8::is_ascii_uppercase)
}

fn looks_random(text: &[u8]) -> bool {
    !is_a_word(text)
        && text.iter().any(u8::is_ascii_uppercase)
        && text.iter().any(u8::is_ascii_lowercase)
}

/// Whether `text` ends in a digest, which may go on in the next line.
pub fn may_be_folded(text: &[u8]) -> bool {
    let line = text.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    OPEN_END.is_match(line)
}

/// Whether a digest is surely all there, with `after` behind it. Its salt may have any length, so
/// nothing else shows that, and to wrap a part would lose the password.
fn is_whole(digest: &[u8], after: &[u8]) -> bool {
    digest.ends_with(b"=") || (SEPARATOR.is_match(after) && !NEXT_PIECE.is_match(after))
}

fn is_in_hex(digest: &[u8]) -> bool {
    digest.iter().rev().take_while(|&&byte| byte != b'}').all(u8::is_ascii_hexdigit)
}

/// An escape in a salt may pass for part of it. Elsewhere it cuts the hash short.
fn is_escaped(hash: &[u8], after: &[u8]) -> bool {
    let starts: [&[u8]; 4] = [br"\/", b"%2F", b"%2f", b"&#47;"];
    PERCENT_ESCAPE.is_match(hash) || starts.iter().any(|start| after.starts_with(start))
}

pub fn find(text: &[u8]) -> Vec<Found<'_>> {
    let (mut found, mut start) = (Vec::new(), 0);
    while let Some(parts) = FINDER.captures_at(text, start) {
        let named = ["hash", "des", "digest", "other", "cell"].map(|name| parts.name(name));
        // What ends one cell may start the next.
        start = named.iter().flatten().next().map_or(text.len(), |part| part.end());
        let scheme = parts.name("scheme").map(|part| part.as_bytes());
        let after = &text[start..];
        match named.map(|part| part.map(|part| part.as_bytes())) {
            [_, Some(word), ..] if is_a_word(word) => (),
            [Some(hash), ..] if is_escaped(hash, after) => found.push(Found::Cut(hash)),
            [Some(hash), ..] | [_, Some(hash), ..] => found.push(Found::Hash { scheme, hash }),
            [.., Some(digest), _, _] if is_in_hex(digest) => found.push(Found::Other(digest)),
            [.., Some(digest), _, _] if is_whole(digest, after) => {
                found.push(Found::Digest(digest))
            }
            [.., Some(digest), _, _] => found.push(Found::Cut(digest)),
            [.., Some(other), _] => found.push(Found::Other(other)),
            [.., Some(cell)] if looks_random(cell) => found.push(Found::Doubtful(cell)),
            _ => (),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(text: &str) -> Vec<String> {
        let shown = |found| match found {
            Found::Hash { hash, .. } => String::from_utf8_lossy(hash).into(),
            Found::Digest(_) => "digest".into(),
            Found::Cut(_) => "cut".into(),
            Found::Other(_) => "other".into(),
            Found::Doubtful(_) => "doubtful".into(),
        };
        find(text.as_bytes()).into_iter().map(shown).collect()
    }

    #[test]
    fn a_hash_ends_where_its_alphabet_does() {
        for hash in ["$6$rounds=9000$a,b$x/Y", "$md5,rounds=5$salt$$x", "$3$$0f", "$2y$05$x.y"] {
            for text in ["1,H,2", "('H');", "u:{CRYPT}H::\r\n", "\"H\"\tx", "H"] {
                assert_eq!(kinds(&text.replace('H', hash)), [hash], "{text}");
            }
        }
    }

    #[test]
    fn des_counts_only_where_it_cannot_be_a_word() {
        let des = "abJnggxhB/yWI";
        assert_eq!(kinds(&format!("a:{des}\r\nb:!{des}:1\rc,{{crypt}}{des},")), [des; 3]);
        assert_eq!(kinds(&format!("1,{des},{des}\n")), ["doubtful"; 2]);
        assert_eq!(
            kinds("state:Massachusetts\nu:Administrator\n1,Massachusetts,costs $5 or $6$\n"),
            [""; 0]
        );
    }

    #[test]
    fn other_programs_forms_are_noticed_and_not_taken_apart() {
        let (hex, bcrypt) = ("0123456789abcdef", "$2y$05$saltsaltsaltsaltsaltse");
        for text in [
            format!("bcrypt_sha256${bcrypt}"),
            format!("{{bcrypt}}{bcrypt}"),
            format!("7,{hex}{hex},x"),
            format!("'*{hex}{hex}01234567'"),
            format!(r"\$6\$salt\${hex}"),
        ] {
            assert_eq!(kinds(&text), ["other"], "{text}");
        }
    }

    #[test]
    fn a_digest_that_is_escaped_or_folded_is_never_taken_in_part() {
        let start = "{SSHA}YJ8isq5eJEax0jdMqJzouzCZhgVM";
        let escaped = [r"\/Lje", r"\u002BLje", "%2FLje", "&#43;Lje", "&plus;Lje", "_Lje", ".Lje"];
        let folded = ["\n /Lje", "\r\n   /L==\r\n", "\n/Lje\n", r"\n/Lje\n", r#"\n /Lje""#];
        for rest in escaped.iter().chain(&folded) {
            assert_eq!(kinds(&format!("olcRootPW: {start}{rest}")), ["cut"], "{rest}");
        }
        for rest in [r"\n", r#"\""#, "\n  name: ada", "\n2\tbob", "</hash>", "/Lj=&user=ada", ""] {
            assert_eq!(kinds(&format!("password: {start}{rest}")), ["digest"], "{rest}");
        }
        for hash in ["$6$ab%2F11$digest", r"$6$salt$dig\/est", "$6$salt$dig%2Fest"] {
            assert_eq!(kinds(hash), ["cut"], "{hash}");
        }
        assert_eq!(kinds(&format!("{{SSHA}}{}", "0123456789abcdef".repeat(3))), ["other"]);
        for early in
            [r"{SSHA}YJ8\/isq5", "{SSHA}%2F", "{SCRAM-SHA-1}4096,c2FsdA==", "{PLAIN.B64}eA=="]
        {
            assert_eq!(kinds(early), ["other"], "{early}");
        }
    }

    #[test]
    fn what_crypt_does_not_make_is_noticed() {
        let text = "a:$apr1$saltsalt$digestdigest\nb:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=\nc:{PLAIN}x";
        assert_eq!(kinds(text), ["other", "digest", "other"]);
    }
}
