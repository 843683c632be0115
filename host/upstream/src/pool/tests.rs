use bytes::Bytes;
use callgate_web::Trust;
use http::{HeaderMap, Method};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{Address, Pools, RequestBody, Response};

const ACCEPTED: &[u8] = b"HTTP/1.1 202 Accepted\r\nContent-Length: 2\r\n\r\nok";

async fn server() -> (TcpListener, std::sync::Arc<Address>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    (listener, Pools::new(Trust::default()).address(url.parse().unwrap()).unwrap())
}

async fn post(address: &Address, bytes: usize) -> Response {
    let body = RequestBody::new(Bytes::from(vec![b'x'; bytes]), None);
    address.send(Method::POST, HeaderMap::new(), body).await.unwrap()
}

/// Answers as soon as it has a request's head, and gives how much of the body came after that.
async fn accept_early(socket: &mut BufReader<TcpStream>, bytes: u64) -> u64 {
    while socket.read_line(&mut String::new()).await.unwrap() > 2 {}
    socket.write_all(ACCEPTED).await.unwrap();
    tokio::io::copy(&mut socket.take(bytes), &mut tokio::io::sink()).await.unwrap()
}

#[tokio::test]
async fn a_request_that_is_accepted_early_arrives_whole_and_its_connection_is_used_again() {
    const LARGE: usize = 32 << 20;
    let (listener, address) = server().await;
    let serving = async {
        let mut socket = BufReader::new(listener.accept().await.unwrap().0);
        drop(listener);
        [accept_early(&mut socket, LARGE as u64).await, accept_early(&mut socket, 5).await]
    };
    let posting = async {
        for bytes in [LARGE, 5] {
            post(&address, bytes).await.into_body().finish().await;
        }
    };
    assert_eq!(tokio::join!(serving, posting).0, [LARGE as u64, 5]);
}
