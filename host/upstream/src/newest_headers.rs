//! Keeps a client's newest headers, for the requests that Callgate sends on its own.
//!
//! A forwarded header is often a token that expires. The headers of `initialize` would therefore not do for a
//! stream that reconnects, a repeated handshake or the DELETE at the end of a long session.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use callgate_gate::ClientHeaders;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

/// The headers of one session's client.
#[derive(Default)]
pub(crate) struct NewestHeaders {
    /// Whether any header is tracked. A session that forwards none pays only for reading this flag.
    is_tracking: AtomicBool,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// The headers that the policy forwards to any of the session's servers.
    tracked: Vec<HeaderName>,
    /// Whether any of those servers is told the caller's claims, which a new token may change.
    tracks_caller: bool,
    headers: ClientHeaders,
}

impl NewestHeaders {
    /// Makes [`Self::update`] watch these headers too.
    pub(crate) fn track(&self, names: &[HeaderName]) {
        let tracked = &mut self.state.lock().tracked;
        for name in names {
            if !tracked.contains(name) {
                tracked.push(name.clone());
            }
        }
        self.is_tracking.fetch_or(!tracked.is_empty(), Ordering::Relaxed);
    }

    /// Makes [`Self::update`] watch the caller's claims too.
    pub(crate) fn track_caller(&self) {
        self.state.lock().tracks_caller = true;
        self.is_tracking.store(true, Ordering::Relaxed);
    }

    /// Keeps a request's headers if a tracked one has changed.
    pub(crate) fn update(&self, headers: &ClientHeaders) {
        let Some(new) = headers.http.as_deref().filter(|_| self.is_tracking.load(Ordering::Relaxed)) else {
            return;
        };
        let state = self.state.lock();
        let is_same = |old: &HeaderMap| state.tracked.iter().all(|it| old.get_all(it) == new.get_all(it));
        let [old_claims, new_claims] =
            [&state.headers, headers].map(|it| it.caller.as_ref().map(|caller| caller.claims.text()));
        let is_unchanged = state.headers.http.as_deref().is_some_and(is_same)
            && (!state.tracks_caller || old_claims == new_claims);
        drop(state);
        if !is_unchanged {
            self.set(headers);
        }
    }

    /// Keeps a request's headers.
    pub(crate) fn set(&self, headers: &ClientHeaders) {
        let copy = |(name, value): (&HeaderName, &HeaderValue)| Some((name.clone(), detached(value)?));
        let copied = headers.http.as_ref().map(|headers| Arc::new(headers.iter().filter_map(copy).collect()));
        self.state.lock().headers =
            ClientHeaders { http: copied, caller: headers.caller.clone(), roots: None };
        self.changed.notify_waiters();
    }

    pub(crate) fn get(&self) -> ClientHeaders {
        self.state.lock().headers.clone()
    }

    /// Returns the headers for a follow-up to a request. With nothing tracked, the request's own are current.
    pub(crate) fn or(&self, own: &ClientHeaders) -> ClientHeaders {
        if self.is_tracking.load(Ordering::Relaxed) { self.get() } else { own.clone() }
    }

    /// Completes once the headers change after this call.
    pub(crate) fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }
}

/// Copies a header's value. As it was read, it would keep its connection's whole buffer in memory.
pub(crate) fn detached(value: &HeaderValue) -> Option<HeaderValue> {
    HeaderValue::from_bytes(value.as_bytes()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: HeaderName = HeaderName::from_static("x-token");

    fn bearing(token: &'static str) -> ClientHeaders {
        let http = HeaderMap::from_iter([(TOKEN, HeaderValue::from_static(token))]);
        ClientHeaders { http: Some(Arc::new(http)), ..ClientHeaders::default() }
    }

    #[test]
    fn headers_are_copied_only_when_a_tracked_one_changes() {
        let newest = NewestHeaders::default();
        newest.set(&bearing("old"));
        newest.update(&bearing("new"));
        let kept = newest.get().http.unwrap();
        assert_eq!(kept[TOKEN], "old");

        newest.track(&[TOKEN]);
        newest.update(&bearing("old"));
        newest.update(&ClientHeaders::default());
        assert!(Arc::ptr_eq(&kept, &newest.get().http.unwrap()));

        newest.update(&bearing("new"));
        assert_eq!(newest.or(&bearing("old")).http.unwrap()[TOKEN], "new");
    }
}
