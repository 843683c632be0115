//! As much HTTP/1.1 as the load generator and the server need, so that both leave the cores to the proxy.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Builder;

/// The most bytes in a head, and in a body.
const MAX_BYTES: usize = 64 * 1024;

/// Runs a task, and those that it spawns, on this thread alone.
pub(crate) fn block_on<T>(task: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    Builder::new_current_thread().enable_all().build()?.block_on(task)
}

/// Either end of a keep-alive connection.
pub(crate) struct Connection(BufReader<TcpStream>);

/// The first line and the headers of a request or a response.
pub(crate) struct Head(String);

impl Connection {
    pub(crate) fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::with_capacity(2048, stream)))
    }

    /// Sends a message in one write. `head` is whole lines, and lacks only the length.
    pub(crate) async fn send(&mut self, head: &str, body: &str) -> io::Result<()> {
        self.write(&format!("{head}Content-Length: {}\r\n\r\n{body}", body.len())).await
    }

    pub(crate) async fn write(&mut self, text: &str) -> io::Result<()> {
        self.0.write_all(text.as_bytes()).await
    }

    pub(crate) async fn head(&mut self) -> io::Result<Head> {
        let mut text = String::with_capacity(512);
        while !text.ends_with("\r\n\r\n") {
            self.append_line(&mut text).await?;
        }
        Ok(Head(text))
    }

    pub(crate) async fn body(&mut self, head: &Head) -> io::Result<String> {
        let mut body = Vec::new();
        if let Some(length) = head.header("content-length") {
            self.append_bytes(&mut body, length.parse().map_err(io::Error::other)?).await?;
        } else if head.header("transfer-encoding").is_some() {
            while self.append_chunk(&mut body).await? > 0 {}
        }
        String::from_utf8(body).map_err(io::Error::other)
    }

    /// Whether the other end has yet to hang up. Whatever it has sent is thrown away.
    pub(crate) fn is_open(&self) -> bool {
        loop {
            match self.0.get_ref().try_read(&mut [0; 512]) {
                Ok(0) => return false,
                Ok(_) => {}
                Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
            }
        }
    }

    async fn append_chunk(&mut self, body: &mut Vec<u8>) -> io::Result<usize> {
        let mut line = String::new();
        self.append_line(&mut line).await?;
        let length = usize::from_str_radix(line.trim_end(), 16).map_err(io::Error::other)?;
        self.append_bytes(body, length).await?;
        self.append_line(&mut line).await?;
        Ok(length)
    }

    async fn append_line(&mut self, text: &mut String) -> io::Result<()> {
        let room = MAX_BYTES.saturating_sub(text.len()) as u64;
        match (&mut self.0).take(room).read_line(text).await? {
            0 if room == 0 => Err(io::Error::other(format!("a head is over {MAX_BYTES} bytes"))),
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    async fn append_bytes(&mut self, body: &mut Vec<u8>, length: usize) -> io::Result<()> {
        let start = body.len();
        if length > MAX_BYTES - start {
            return Err(io::Error::other(format!("a body is over {MAX_BYTES} bytes")));
        }
        body.resize(start + length, 0);
        self.0.read_exact(body.split_at_mut(start).1).await.map(drop)
    }
}

impl Head {
    pub(crate) fn starts_with(&self, words: &str) -> bool {
        self.0.starts_with(words)
    }

    pub(crate) fn first_line(&self) -> &str {
        self.0.lines().next().unwrap_or_default()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.0.lines().skip(1).filter_map(|line| line.split_once(':'));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    pub(crate) fn is_event_stream(&self) -> bool {
        self.header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"))
    }
}
