//! Questions that only Callgate can answer: a service's response, a real path, and the local time.
//!
//! A hook cannot wait. When an answer is missing, the hook ends with the request, and Callgate runs it again
//! with the answer in its input.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::raw::Raw;
use crate::{Call, ReadError, host};

impl Call {
    /// Sends a GET request to one of the entry's `services`. `path` is relative to the service's URL, and may
    /// have a query. Pass text from the call through [`path_segment`].
    #[track_caller]
    pub fn get(&self, service: &str, path: &str) -> Response {
        self.found.answer(&Request::Service { service, path, body: None })
    }

    /// Like [`get`](Self::get), but sends a POST request with a JSON body.
    #[track_caller]
    pub fn post(&self, service: &str, path: &str, body: impl Serialize) -> Response {
        self.found.answer(&Request::Service { service, path, body: Some(Raw::of(&body)) })
    }

    /// The path with its symbolic links resolved, or `None` if the server is not Callgate's child process.
    /// It needs the grant `real_paths`.
    #[track_caller]
    pub fn real_path(&self, path: &str) -> Option<String> {
        self.found.answer::<RealPath>(&Request::RealPath { real_path: path }).path
    }

    /// Like [`real_path`](Self::real_path), but for several paths at the cost of one lookup round.
    #[track_caller]
    pub fn real_paths<'a>(&self, paths: impl IntoIterator<Item = &'a str>) -> Vec<Option<String>> {
        let requests: Vec<_> = paths.into_iter().map(|real_path| Request::RealPath { real_path }).collect();
        self.found.answers::<RealPath>(&requests).into_iter().map(|answer| answer.path).collect()
    }

    /// The time of the call in an IANA zone, such as `Asia/Tokyo`. An unknown zone fails the call.
    #[track_caller]
    pub fn local_time(&self, zone: &str) -> LocalTime {
        self.found.answer(&Request::LocalTime { local_time: zone })
    }

    /// The same call with the answer to a lookup, for a test. `name` is `SERVICE/PATH`, `real_path:PATH` or
    /// `local_time:ZONE`. To tell POST requests apart, add a space and the compact body.
    #[must_use]
    pub fn with_found(mut self, name: impl Into<String>, answer: impl Serialize) -> Self {
        self.found.stubs.insert(name.into(), Raw::of(&answer));
        self
    }
}

/// Percent-encodes text, so that it stays one segment of a service's path or one value in its query.
///
/// # Panics
/// If the text is empty, `.` or `..`. No encoding keeps those from naming another resource.
#[track_caller]
pub fn path_segment(text: &str) -> String {
    assert!(!matches!(text, "" | "." | ".."), "{text:?} cannot be a path segment");
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            encoded.push(byte.into());
        } else {
            write!(encoded, "%{byte:02X}").expect("a string accepts every write");
        }
    }
    encoded
}

/// What a service answered.
#[derive(Clone, Debug, Deserialize)]
pub struct Response {
    /// The HTTP status. A status that reports an error is an answer like any other.
    pub status: u16,
    body: Option<Box<RawValue>>,
}

impl Response {
    /// The body as a type of yours. A body that is not JSON reads as a string.
    pub fn body<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        Raw::of(&self.body).parse("the service's answer")
    }
}

/// The date and time of a call in one zone. A test's answer may leave out fields, which are then zero.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
#[non_exhaustive]
pub struct LocalTime {
    /// The year, such as 2026.
    pub year: i32,
    /// From 1 to 12.
    pub month: u8,
    /// From 1 to 31.
    pub day: u8,
    /// From 0 to 23.
    pub hour: u8,
    /// From 0 to 59.
    pub minute: u8,
    /// From 0 to 59.
    pub second: u8,
    /// From 1 for Monday to 7 for Sunday.
    pub weekday: u8,
    /// How far the zone is ahead of UTC.
    pub offset_seconds: i32,
}

#[derive(Deserialize)]
struct RealPath {
    path: Option<String>,
}

/// The answers that a call has so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Found {
    answers: BTreeMap<String, &'static RawValue>,
    /// Only these also match by name. Otherwise a POST could get the answer to a GET of the same path.
    stubs: BTreeMap<String, Raw>,
}

impl Found {
    pub(crate) fn new(answers: BTreeMap<String, &'static RawValue>) -> Self {
        Self { answers, stubs: BTreeMap::new() }
    }

    #[track_caller]
    fn answer<T: DeserializeOwned>(&self, request: &Request<'_>) -> T {
        self.answers(std::slice::from_ref(request)).swap_remove(0)
    }

    /// Ends the hook with all of the requests that have no answer yet, if there are any.
    #[track_caller]
    fn answers<T: DeserializeOwned>(&self, requests: &[Request<'_>]) -> Vec<T> {
        let (mut answers, mut missing) = (Vec::with_capacity(requests.len()), BTreeMap::new());
        for request in requests {
            let key = request.key();
            match self.text(&key, request).map(serde_json::from_str) {
                Some(Ok(answer)) => answers.push(answer),
                Some(Err(error)) => panic!("cannot read the answer to `{key}`: {}", crate::cause(&error)),
                None => _ = missing.insert(key, request),
            }
        }
        if let Some(key) = missing.keys().next() {
            let lookups = serde_json::to_string(&missing).expect("requests have only string keys");
            host::end_with_lookup(key, &[r#"{"lookup":"#, &lookups, "}"].concat())
        }
        answers
    }

    fn text(&self, key: &str, request: &Request<'_>) -> Option<&str> {
        let stub = || self.stubs.get(key).or_else(|| self.stubs.get(&request.name())).map(Raw::text);
        self.answers.get(key).map(|answer| answer.get()).or_else(stub)
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Request<'a> {
    Service {
        service: &'a str,
        path: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        body: Option<Raw>,
    },
    RealPath {
        real_path: &'a str,
    },
    LocalTime {
        local_time: &'a str,
    },
}

impl Request<'_> {
    fn name(&self) -> String {
        match self {
            Self::Service { service, path, .. } => format!("{service}/{path}"),
            Self::RealPath { real_path } => ["real_path:", real_path].concat(),
            Self::LocalTime { local_time } => format!("local_time:{local_time}"),
        }
    }

    fn key(&self) -> String {
        match self {
            Self::Service { body: Some(body), .. } => format!("{} {}", self.name(), body.text()),
            _ => self.name(),
        }
    }
}

#[cfg(test)]
mod tests;
