//! As much of HTTP/1.1 as the client and the mock share.

use std::io::{self, BufRead, BufReader, Read, Write};

/// A socket, with or without TLS.
pub(super) trait Socket: Read + Write + Send {}

impl<T: Read + Write + Send> Socket for T {}

pub(super) type Connection = BufReader<Box<dyn Socket>>;

/// The first line and the headers of a request or a response.
#[derive(Clone, Debug)]
pub(crate) struct Head(Vec<String>);

impl Head {
    /// `None` if the connection ends first.
    pub(super) fn read(connection: &mut Connection) -> Option<Self> {
        let lines = connection.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        Some(Self(lines.collect())).filter(|head| !head.0.is_empty())
    }

    /// A word of the first line.
    pub(super) fn word(&self, index: usize) -> &str {
        self.0[0].split(' ').nth(index).unwrap_or_default()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let mut headers = self.0[1..].iter().filter_map(|line| line.split_once(':'));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    pub(super) fn length(&self) -> u64 {
        self.get("Content-Length").map_or(0, |length| length.parse().unwrap())
    }
}

/// A chunked body, decoded as it arrives.
pub(super) struct Chunks {
    connection: Connection,
    /// What is left of the current chunk; `None` after the last.
    left: Option<u64>,
}

impl Chunks {
    pub(super) fn new(connection: Connection) -> Self {
        Self { connection, left: Some(0) }
    }
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == Some(0) {
            let mut lines = (&mut self.connection).lines();
            let size = lines.find(|line| !matches!(line.as_deref(), Ok(""))).transpose()?;
            self.left = size.map(|size| u64::from_str_radix(&size, 16).unwrap()).filter(|&size| size > 0);
        }
        let Some(left) = self.left else { return Ok(0) };
        let length = (&mut self.connection).take(left).read(buffer)?;
        self.left = Some(left - length as u64);
        Ok(length)
    }
}
