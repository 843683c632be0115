//! The links that a proxy gives to the person at this machine.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use callgate_oauth::{Account, Challenge};
use callgate_upstream::{LinkRequest, SignInLinks};
use ring::rand::{SystemRandom, generate};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::callback::{self, BrowserSignIn};

const LINK_LIFETIME: Duration = Duration::from_secs(3600);
/// An older link is not handed out again, so that each has time left.
const REUSE_WITHIN: Duration = Duration::from_secs(1800);
/// How long a request waits for the provider's own link. After 5 s, its server would count as hung.
const BEGIN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the port of a deferred sign-in is held after its link was opened.
const DEFERRED_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_OPEN_LINKS: usize = 32;

/// The links that are open, oldest first.
#[derive(Default)]
pub(crate) struct LoopbackLinks(std::sync::Mutex<VecDeque<OpenLink>>);

struct OpenLink {
    server: Url,
    challenge: Challenge,
    link: Url,
    made_at: Instant,
    /// Ends with the sign-in.
    waiting: AbortOnDropHandle<()>,
}

/// A sign-in that begins only when its link is opened.
struct Deferred {
    server: String,
    account: Account,
    challenge: Challenge,
    redirect_uri: Option<String>,
    /// The provider's link, and the task that waits for the browser.
    begun: Mutex<Option<(Url, AbortOnDropHandle<()>)>>,
    signed_in: watch::Sender<bool>,
}

impl SignInLinks for LoopbackLinks {
    fn link<'a>(
        &'a self,
        request: LinkRequest<'a>,
    ) -> Pin<Box<dyn Future<Output = Result<Url, String>> + Send + 'a>> {
        Box::pin(async move {
            if let Some(link) = self.reusable(request) {
                return Ok(link);
            }
            let (link, waiting) = begin_or_defer(request).await?;
            tracing::warn!("{} needs you to sign in at {link}", request.server);
            let (server, challenge) = (request.url.clone(), request.challenge.clone());
            self.keep(OpenLink { server, challenge, link: link.clone(), made_at: Instant::now(), waiting });
            Ok(link)
        })
    }
}

impl LoopbackLinks {
    fn reusable(&self, request: LinkRequest<'_>) -> Option<Url> {
        let mut links = self.0.lock().ok()?;
        links.retain(|open| !open.waiting.is_finished());
        let newest =
            links.iter().rfind(|open| open.server == *request.url && open.challenge == *request.challenge);
        newest.filter(|open| open.made_at.elapsed() < REUSE_WITHIN).map(|open| open.link.clone())
    }

    fn keep(&self, link: OpenLink) {
        if let Ok(mut links) = self.0.lock() {
            if links.len() == MAX_OPEN_LINKS {
                links.pop_front();
            }
            links.push_back(link);
        }
    }
}

/// Returns the provider's own link, unless the provider is slow or the redirect URI has a fixed port. Other proxies,
/// `login` and the client itself may need that port too, so it is taken only once the link is opened.
async fn begin_or_defer(request: LinkRequest<'_>) -> Result<(Url, AbortOnDropHandle<()>), String> {
    if request.spec.redirect_uri.is_none()
        && let Ok(begun) =
            timeout(BEGIN_TIMEOUT, BrowserSignIn::begin(request.account, request.challenge, None)).await
    {
        let (sign_in, server) = (begun?, request.server.to_owned());
        let link = sign_in.link().clone();
        return Ok((link, spawn(async move { _ = finish(sign_in, &server, LINK_LIFETIME).await })));
    }
    defer(request).await
}

/// Makes a link on a free port, which begins the sign-in when it is opened.
async fn defer(request: LinkRequest<'_>) -> Result<(Url, AbortOnDropHandle<()>), String> {
    let secret =
        generate::<[u8; 16]>(&SystemRandom::new()).map_err(|_| "the system gives no random bytes")?;
    let (listener, link) =
        callback::bind(&format!("http://127.0.0.1:0/sign-in/{}", hex::encode(secret.expose()))).await?;
    let (signed_in, mut progress) = watch::channel(false);
    let deferred = Deferred {
        server: request.server.into(),
        account: request.account.clone(),
        challenge: request.challenge.clone(),
        redirect_uri: request.spec.redirect_uri.clone(),
        begun: Mutex::default(),
        signed_in,
    };
    let listening =
        callback::serve(listener, Router::new().route(link.path(), get(open)).with_state(Arc::new(deferred)));
    let waiting = spawn(async move {
        tokio::select! {
            _ = progress.changed() => {}
            () = sleep(LINK_LIFETIME) => {}
        }
        drop(listening);
    });
    Ok((link, waiting))
}

async fn open(State(deferred): State<Arc<Deferred>>) -> Response {
    let mut begun = deferred.begun.lock().await;
    if let Some((link, _)) = begun.as_ref().filter(|(_, waiting)| !waiting.is_finished()) {
        return Redirect::to(link.as_str()).into_response();
    }
    let sign_in =
        match BrowserSignIn::begin(&deferred.account, &deferred.challenge, deferred.redirect_uri.as_deref())
            .await
        {
            Ok(sign_in) => sign_in,
            Err(cause) => return callback::failure(&cause),
        };
    let (link, server, signed_in) =
        (sign_in.link().clone(), deferred.server.clone(), deferred.signed_in.clone());
    let waiting = spawn(async move {
        if finish(sign_in, &server, DEFERRED_TIMEOUT).await {
            signed_in.send_replace(true);
        }
    });
    Redirect::to(begun.insert((link, waiting)).0.as_str()).into_response()
}

/// Returns whether the person signed in.
async fn finish(sign_in: BrowserSignIn, server: &str, time_limit: Duration) -> bool {
    let outcome = sign_in.finished(time_limit).await;
    outcome.inspect_err(|cause| tracing::warn!("the sign-in to {server} failed: {cause}")).is_ok()
}

fn spawn(work: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(work))
}
