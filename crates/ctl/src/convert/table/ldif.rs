//! Reading LDIF, as `ldapsearch` and `slapcat` print it (RFC 2849), with the place of each value.

use std::ops::Range;

use base64ct::{Base64, Encoding};
use yescrypt_core::{Bytes, Fault, Result, fault};
use yescrypt_protocol::Escaped;

use super::record::{BOM, Password, Record, Spelling, cut_off, line_breaks};
use crate::convert::field::{Field, Place};

/// What other attributes that hold passwords or their keys are called, or end in.
const OTHER_PASSWORDS: [&str; 9] = [
    "password",
    "passwordhistory",
    "pwdhistory",
    "rootpw",
    "unicodepwd",
    "nthash",
    "krbprincipalkey",
    "krb5key",
    "supplementalcredentials",
];
/// What the ppolicy overlay resets in an entry when its password changes.
const PPOLICY: [&str; 5] =
    ["pwdaccountlockedtime", "pwdchangedtime", "pwdfailuretime", "pwdgraceusetime", "pwdreset"];
/// How the names of the attributes start that a search for `+` gives.
const OPERATIONAL: [&str; 11] = [
    "auditcontext",
    "authtimestamp",
    "contextcsn",
    "creat",
    "entry",
    "hassubordinates",
    "memberof",
    "modif",
    "pwd",
    "structuralobjectclass",
    "subschemasubentry",
];
/// OpenLDAP's tools fold a line at this length or just after it.
const FOLD: usize = 76;

/// A line with its continuations.
struct Line {
    number: u64,
    /// Where it stands, without its last line break.
    span: Range<usize>,
    unfolded: Bytes,
    /// The length of its first part and what ends that, if it is folded.
    fold: Option<(usize, &'static [u8])>,
    last_part: usize,
}

impl Line {
    fn name(&self) -> &[u8] {
        self.unfolded.split(|&byte| byte == b':').next().unwrap_or_default()
    }

    /// The name in lower case, without options such as `;binary`.
    fn kind(&self) -> String {
        let name = self.name().split(|&byte| byte == b';').next().unwrap_or_default();
        String::from_utf8_lossy(name).to_ascii_lowercase()
    }

    fn after_colon(&self) -> Result<&[u8]> {
        let rest = self.unfolded.get(self.name().len() + 1..);
        rest.ok_or_else(|| self.broken("it is no `attribute: value`"))
    }

    fn value(&self) -> Result<Bytes> {
        let rest = self.after_colon()?;
        let Some(encoded) = rest.strip_prefix(b":") else {
            return Ok(rest.trim_ascii_start().to_vec().into());
        };
        let decoded = str::from_utf8(encoded.trim_ascii()).ok().map(Base64::decode_vec);
        let decoded = decoded.and_then(Result::ok).map(Bytes::from);
        decoded.ok_or_else(|| self.broken("its base64 is damaged or cut off"))
    }

    fn broken(&self, why: &str) -> Fault {
        fault!(Damaged, "line {} is not valid LDIF: {why}", self.number)
            .cure("give the output of ldapsearch or slapcat as it is")
    }

    fn password(&self, value: Result<Bytes>) -> Result<Password> {
        let rest = self.after_colon()?;
        let base64 = rest.starts_with(b":");
        let spaces = rest[usize::from(base64)..].iter().take_while(|&&byte| byte == b' ').count();
        let name = self.name().to_vec();
        let spelling = Spelling::Ldif { name, base64, spaces, fold: self.fold };
        Ok(Password { line: self.number, span: self.span.clone(), value, spelling })
    }
}

/// The lines up to an empty one.
struct Paragraph {
    lines: Vec<Line>,
    length: usize,
    has_empty_line: bool,
}

impl Paragraph {
    fn read(text: &[u8], first_line: u64, at_end: bool) -> Result<Option<Self>> {
        let (mut parts, mut number) = (Vec::<(u64, Vec<Range<usize>>)>::new(), first_line);
        let mut at = if text.starts_with(BOM) { BOM.len() } else { 0 };
        let mut has_empty_line = false;
        while !has_empty_line {
            let Some(length) = memchr::memchr(b'\n', &text[at..]) else {
                match (at_end, at == text.len()) {
                    (false, _) => return Ok(None),
                    (true, true) => break,
                    (true, false) => return Err(cut_off(number + line_breaks(&text[at..]))),
                }
            };
            let line = &text[at..at + length];
            let span = at..at + line.strip_suffix(b"\r").unwrap_or(line).len();
            match parts.last_mut() {
                _ if span.is_empty() => has_empty_line = true,
                Some((_, spans)) if line[0] == b' ' => spans.push(span.start + 1..span.end),
                _ => parts.push((number, vec![span])),
            }
            (at, number) = (at + length + 1, number + 1);
        }
        let lines = parts.into_iter().map(|(number, spans)| {
            let (first, last) = (&spans[0], &spans[spans.len() - 1]);
            let pieces: Vec<&[u8]> = spans.iter().map(|span| &text[span.clone()]).collect();
            let line_break: &[u8] = if text[first.end] == b'\r' { b"\r\n" } else { b"\n" };
            Line {
                number,
                span: first.start..last.end,
                unfolded: pieces.concat().into(),
                fold: (spans.len() > 1).then_some((first.len(), line_break)),
                last_part: last.len() + usize::from(spans.len() > 1),
            }
        });
        Ok(Some(Self { lines: lines.collect(), length: at, has_empty_line }))
    }
}

/// Whether `text` starts as LDIF does.
pub fn is_ldif(text: &[u8]) -> bool {
    let lines = text.strip_prefix(BOM).unwrap_or(text).split(|&byte| byte == b'\n');
    for line in lines.filter(|line| !line.starts_with(b" ") && !line.trim_ascii().is_empty()) {
        let line = line.trim_ascii().to_ascii_lowercase();
        if line == b"# extended ldif" || line == b"version: 1" {
            return true;
        }
        // An account named dn has a hash after the colon.
        if let Some(dn) = line.strip_prefix(b"dn:") {
            return !Field::read(dn, Place::Table(None)).looks_like_a_password()
                && (dn.is_empty() || dn.starts_with(b":") || dn.contains(&b'='));
        }
        if !line.starts_with(b"#") {
            break;
        }
    }
    false
}

pub struct Entries {
    pub place: Place,
    /// Whether an entry has had an attribute that is neither a password nor operational.
    pub has_other_attributes: bool,
    /// Whether an entry has shown that the directory uses the ppolicy overlay.
    pub has_ppolicy: bool,
    has_password: bool,
    /// Whether `ldapsearch` has begun its long form, and has not yet said how the search ended.
    awaits_result: bool,
}

impl Entries {
    pub fn new(place: Place) -> Self {
        Self {
            place,
            has_other_attributes: false,
            has_ppolicy: false,
            has_password: false,
            awaits_result: false,
        }
    }

    /// The entry that `text` starts with, on line `line`. Gives `None` if more may complete it.
    pub fn record(&mut self, text: &[u8], line: u64, at_end: bool) -> Result<Option<Record>> {
        let Some(paragraph) = Paragraph::read(text, line, at_end)? else { return Ok(None) };
        let mut record =
            Record { text: text[..paragraph.length].to_vec().into(), ..Record::default() };
        for line in &paragraph.lines {
            self.awaits_result |= *line.unfolded == b"# extended LDIF";
            if !line.unfolded.starts_with(b"#") && !line.unfolded.trim_ascii().is_empty() {
                self.take(line, &mut record)?;
            }
        }
        // A cut can fall just where a long value is folded.
        if let Some((line, password)) = paragraph.lines.last().zip(record.passwords.last())
            && !paragraph.has_empty_line
            && line.span == password.span
            && line.last_part >= FOLD
            && password.value.as_ref().is_ok_and(|it| Field::read(it, self.place).may_be_cut_off())
        {
            return Err(cut_off(line.number));
        }
        if self.has_ppolicy {
            record.ppolicy.get_or_insert_default();
        }
        if record.id.is_some() && record.passwords.is_empty() {
            let (value, spelling) = (Ok(Bytes::default()), Spelling::Bare { delimiter: 0 });
            record.passwords.push(Password { line, span: 0..0, value, spelling });
        }
        Ok(Some(record))
    }

    fn take(&mut self, line: &Line, record: &mut Record) -> Result<()> {
        let (kind, rest) = (line.kind(), line.after_colon()?);
        match (kind.as_str(), &record.id) {
            ("dn", None) => record.id = Some(line.value()?.to_vec()),
            ("dn", Some(_)) => return Err(line.broken("no empty line stands before its entry")),
            ("result", None) if rest.starts_with(b" 0 ") => self.awaits_result = false,
            ("result", None) => {
                let result = rest.trim_ascii().escape_ascii();
                let fault = fault!(Damaged, "the search ended early, with result {result}");
                return Err(fault.cure("check the base, and search as the directory's root"));
            }
            ("userpassword", None) => return Err(line.broken("its password is in no entry")),
            (_, None) => (),
            ("changetype", _) if rest.trim_ascii() != b"add" => {
                let fault = fault!(Invalid, "line {} starts a change, not an entry", line.number);
                return Err(fault.cure("give the output of ldapsearch or slapcat"));
            }
            ("entrycsn", _) => record.version = Some(line.value()?.to_vec()),
            ("userpassword", _) if rest.starts_with(b"<") => {
                let fault = fault!(Refused, "its value is in another file");
                record.passwords.push(line.password(Err(fault))?);
            }
            ("userpassword", _) => record.passwords.push(line.password(Ok(line.value()?))?),
            _ if holds_a_password(line, &kind) => {
                let name = Escaped(line.name());
                let fault = fault!(Refused, "its {name} holds a password, but cannot be converted");
                record.passwords.push(line.password(Err(fault.cure("delete that attribute")))?);
            }
            _ if PPOLICY.contains(&kind.as_str()) => {
                let values = record.ppolicy.get_or_insert_default().entry(kind.clone());
                values.or_default().push(line.value()?.to_vec());
            }
            _ => self.has_other_attributes |= !OPERATIONAL.iter().any(|it| kind.starts_with(it)),
        }
        self.has_ppolicy |=
            record.ppolicy.is_some() || kind == "pwdhistory" || kind == "pwdpolicysubentry";
        self.has_password |= !record.passwords.is_empty();
        Ok(())
    }

    /// Checks, after the last record, that the input was whole and had what it should.
    pub fn finish(&self, line: u64) -> Result<()> {
        if self.awaits_result {
            let fault = fault!(Damaged, "the search is cut off at line {line}, before its result");
            return Err(fault.cure("search again"));
        }
        if !self.has_password {
            let fault = fault!(Absent, "the LDIF has no userPassword");
            return Err(fault.cure("search as someone who may read that attribute"));
        }
        Ok(())
    }
}

fn holds_a_password(line: &Line, kind: &str) -> bool {
    // The accesslog overlay keeps old and new values under these names.
    if kind == "reqmod" || kind == "reqold" {
        let is_ours = |value: &[u8]| value.windows(5).any(|part| part == b"$KEY.");
        let value = line.value().unwrap_or_default().to_ascii_lowercase();
        return value.starts_with(b"userpassword:") && !is_ours(&line.value().unwrap_or_default());
    }
    // Flags such as pwdAllowUserChangePassword have a like name, and hold no password.
    let is_flag = matches!(line.after_colon().map(<[u8]>::trim_ascii), Ok(b"TRUE" | b"FALSE"));
    !is_flag && OTHER_PASSWORDS.iter().any(|ending| kind.ends_with(ending))
}

/// An attribute's line, without its last line break.
pub fn attribute(name: &[u8], base64: bool, spaces: usize, value: &[u8]) -> Bytes {
    let is_safe = value.iter().all(|byte| (b' '..=b'~').contains(byte))
        && !matches!(value, [b' ' | b':' | b'<', ..]);
    let spaces = b" ".repeat(spaces);
    if is_safe && !base64 {
        return [name, b":", &spaces, value].concat().into();
    }
    let encoded = Bytes::from(Base64::encode_string(value).into_bytes());
    [name, b"::", &spaces, &encoded].concat().into()
}

/// A line folded so that each part has `width` bytes, its leading space included.
pub fn folded(line: &[u8], width: usize, line_break: &[u8]) -> Bytes {
    let (first, rest) = line.split_at(width.min(line.len()));
    let parts: Vec<&[u8]> = [first].into_iter().chain(rest.chunks(width.max(2) - 1)).collect();
    parts.join(&[line_break, b" "].concat()[..]).into()
}
