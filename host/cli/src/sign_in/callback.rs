//! One sign-in in the browser: its link, and the listener that the provider sends the browser back to.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use callgate_oauth::{Account, Challenge, Error, SignIn};
use callgate_web::page;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::{Host, Url};

/// With port 0, the system picks a port.
const USUAL_REDIRECT: &str = "http://127.0.0.1:0/callback";
/// How long the browser has to read the last page, which a command that exits would cut off.
const PAGE_TIMEOUT: Duration = Duration::from_secs(2);

/// A sign-in that waits for the browser. Dropping it closes its port.
pub(crate) struct BrowserSignIn {
    link: Url,
    outcomes: mpsc::Receiver<Result<(), Error>>,
    listening: DropGuard,
}

struct Callback {
    account: Account,
    sign_in: SignIn,
    outcomes: mpsc::Sender<Result<(), Error>>,
}

impl BrowserSignIn {
    /// Listens at the redirect URI, or else on a free port, and asks the provider for a link that leads back there.
    pub(crate) async fn begin(
        account: &Account,
        challenge: &Challenge,
        redirect_uri: Option<&str>,
    ) -> Result<Self, String> {
        let (listener, redirect_uri) = bind(redirect_uri.unwrap_or(USUAL_REDIRECT)).await?;
        let sign_in = account.begin(challenge, &redirect_uri).await.map_err(|error| error.to_string())?;
        let (link, (sender, outcomes)) = (sign_in.url().clone(), mpsc::channel(1));
        let callback = Arc::new(Callback { account: account.clone(), sign_in, outcomes: sender });
        let listening = serve(listener, Router::new().fallback(get(come_back)).with_state(callback));
        Ok(Self { link, outcomes, listening })
    }

    pub(crate) fn link(&self) -> &Url {
        &self.link
    }

    /// Waits until the browser has come back, and the token is stored.
    pub(crate) async fn finished(self, time_limit: Duration) -> Result<(), String> {
        let Self { mut outcomes, listening, .. } = self;
        let outcome = timeout(time_limit, outcomes.recv()).await.ok().flatten();
        drop(listening);
        // The channel closes with the last connection.
        _ = timeout(PAGE_TIMEOUT, async { while outcomes.recv().await.is_some() {} }).await;
        let late = || format!("nobody approved it within {} s", time_limit.as_secs());
        outcome.ok_or_else(late)?.map_err(|error| error.to_string())
    }
}

async fn come_back(State(callback): State<Arc<Callback>>, uri: Uri) -> Response {
    // In a task of its own, since a browser that hangs up must not interrupt the storing of a token.
    let finishing = tokio::spawn(async move {
        let outcome = callback.account.finish(&callback.sign_in, uri.query().unwrap_or_default()).await;
        if !matches!(outcome, Err(Error::WrongState)) {
            _ = callback.outcomes.try_send(outcome.clone());
        }
        outcome.map_err(|error| error.to_string())
    });
    match finishing.await.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(()) => show(StatusCode::OK, "You are signed in", "You can close this tab."),
        Err(cause) => failure(&cause),
    }
}

/// Listens on the loopback port of a URL, and returns the URL with the port that it got.
pub(super) async fn bind(url: &str) -> Result<(TcpListener, Url), String> {
    let mut url = Url::parse(url).map_err(|error| format!("the redirect URI is not valid: {error}"))?;
    let address: IpAddr = match url.host() {
        Some(Host::Ipv4(address)) if address.is_loopback() => address.into(),
        Some(Host::Ipv6(address)) if address.is_loopback() => address.into(),
        Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
        _ => return Err("the redirect URI must be on localhost or 127.0.0.1".into()),
    };
    let port = url.port().unwrap_or(0);
    let unusable =
        |error| format!("the browser must come back to port {port}, which cannot be used: {error}");
    let listener = TcpListener::bind((address, port)).await.map_err(unusable)?;
    _ = url.set_port(Some(listener.local_addr().map_err(unusable)?.port()));
    Ok((listener, url))
}

/// Takes requests until the guard is dropped, and then finishes those that are open.
pub(super) fn serve(listener: TcpListener, router: Router) -> DropGuard {
    let stop = CancellationToken::new();
    tokio::spawn(
        axum::serve(listener, router).with_graceful_shutdown(stop.clone().cancelled_owned()).into_future(),
    );
    stop.drop_guard()
}

pub(super) fn failure(cause: &str) -> Response {
    show(StatusCode::BAD_REQUEST, "The sign-in failed", &format!("Callgate cannot sign you in: {cause}."))
}

fn show(status: StatusCode, title: &str, text: &str) -> Response {
    (status, page::HEADERS, page::html(title, text)).into_response()
}
