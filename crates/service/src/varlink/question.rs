//! Reading an application's message.

use base64ct::{Base64, Encoding};
use serde_json::{Map, Value};
use yescrypt_core::{Bytes, fault};
use yescrypt_hashes::limits::MAX_PASSWORD;

use super::answer::{Answer, INTERFACES};

/// The longest message. The longest password fits with every byte escaped.
pub const MAX_MESSAGE: usize = 32 << 10;

/// The call by which a client tells a busy service from a frozen one. The connection loop knows it
/// by these very bytes, and answers it ahead of the queue.
pub const ARE_YOU_THERE: &[u8] = br#"{"method":"org.varlink.service.GetInfo"}"#;

/// A call that takes a key to answer.
pub struct Question {
    /// It is empty for the methods that take none.
    pub password: Bytes,
    pub group: Option<String>,
    pub method: Method,
}

pub enum Method {
    Hash { slow: bool },
    Verify { hash: Option<String>, rehash: bool },
    Protect { hash: String },
    NeedsRehash { hash: String },
}

pub enum Message {
    Question(Question),
    /// The message was introspection or a mistake, so it has its answer already.
    Answered(Answer),
    /// It wants no reply, and no method does anything but reply.
    Oneway,
}

/// A JSON object, whose fields are taken one by one.
struct Fields(Map<String, Value>);

impl Fields {
    fn take<T>(&mut self, name: &str, read: fn(Value) -> Option<T>) -> Result<Option<T>, Answer> {
        let Some(value) = self.0.remove(name).filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        read(value).map(Some).ok_or_else(|| Answer::InvalidParameter(name.into()))
    }

    fn text(&mut self, name: &str) -> Result<Option<String>, Answer> {
        self.take(name, |value| if let Value::String(text) = value { Some(text) } else { None })
    }

    fn required(&mut self, name: &str) -> Result<String, Answer> {
        self.text(name)?.ok_or_else(|| Answer::InvalidParameter(name.into()))
    }

    fn flag(&mut self, name: &str) -> Result<Option<bool>, Answer> {
        self.take(name, |value| value.as_bool())
    }

    fn of(value: Value) -> Option<Self> {
        if let Value::Object(fields) = value { Some(Self(fields)) } else { None }
    }

    /// A misspelt `hash` must not pass for an unknown user.
    fn finish(self) -> Result<(), Answer> {
        self.0.into_iter().next().map_or(Ok(()), |(name, _)| Err(Answer::InvalidParameter(name)))
    }
}

impl Message {
    /// Reads a message that has lost its NUL.
    pub fn parse(bytes: &[u8]) -> Self {
        parse(bytes).unwrap_or_else(Self::Answered)
    }
}

fn parse(bytes: &[u8]) -> Result<Message, Answer> {
    let malformed = |why: &dyn std::fmt::Display| {
        let fault = fault!(Invalid, "the message is no Varlink call: {why}");
        Answer::invalid(fault.cure("send a JSON object with a method, and then a NUL"))
    };
    // The parser limits nesting, and for a `Value` its errors quote nothing of the input.
    let value = serde_json::from_slice(bytes).map_err(|error| malformed(&error))?;
    let mut call = Fields::of(value).ok_or_else(|| malformed(&"it is not an object"))?;
    if call.flag("oneway")? == Some(true) {
        return Ok(Message::Oneway);
    }
    let name = call.text("method")?.ok_or_else(|| malformed(&"it has no method"))?;
    let mut parameters = call.take("parameters", Fields::of)?.unwrap_or(Fields(Map::new()));
    let method = match name.as_str() {
        "yescrypt.Passwords.Hash" => Method::Hash { slow: parameters.flag("slow")? == Some(true) },
        "yescrypt.Passwords.Verify" => Method::Verify {
            hash: parameters.text("hash")?,
            rehash: parameters.flag("rehash")?.unwrap_or(true),
        },
        "yescrypt.Passwords.Protect" => Method::Protect { hash: parameters.required("hash")? },
        "yescrypt.Passwords.NeedsRehash" => {
            Method::NeedsRehash { hash: parameters.required("hash")? }
        }
        _ => return introspect(name, parameters).map(Message::Answered),
    };
    let password = match method {
        Method::Hash { .. } | Method::Verify { .. } => password(&mut parameters)?,
        Method::Protect { .. } | Method::NeedsRehash { .. } => Bytes::default(),
    };
    let group = parameters.text("group")?;
    parameters.finish()?;
    if password.is_empty() && matches!(method, Method::Hash { .. }) {
        return Err(Answer::invalid(fault!(Invalid, "the password is empty").cure("ask for one")));
    }
    Ok(Message::Question(Question { password, group, method }))
}

fn password(parameters: &mut Fields) -> Result<Bytes, Answer> {
    let password = match (parameters.text("password")?, parameters.text("passwordBase64")?) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(encoded)) => Base64::decode_vec(&encoded)
            .map_err(|_| Answer::InvalidParameter("passwordBase64".into()))?,
        _ => return Err(Answer::InvalidParameter("password".into())),
    };
    let password = Bytes::from(password);
    // A NUL starts the outer password of a wrapped hash, which nobody must be able to send.
    if password.len() > MAX_PASSWORD || password.contains(&0) {
        let fault = fault!(Invalid, "the password is over {MAX_PASSWORD} bytes, or holds a NUL");
        return Err(Answer::invalid(fault.cure("ask for another")));
    }
    Ok(password)
}

fn introspect(method: String, mut parameters: Fields) -> Result<Answer, Answer> {
    let description = |interface: &str| {
        let found = INTERFACES.iter().find(|(name, _)| *name == interface);
        found.map(|(_, text)| *text).ok_or_else(|| Answer::InterfaceNotFound(interface.into()))
    };
    match method.as_str() {
        "org.varlink.service.GetInfo" => Ok(Answer::Info),
        "org.varlink.service.GetInterfaceDescription" => {
            description(&parameters.required("interface")?).map(Answer::Description)
        }
        _ => {
            description(method.rsplit_once('.').map_or("", |(interface, _)| interface))?;
            Err(Answer::MethodNotFound(method))
        }
    }
}
