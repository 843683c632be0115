//! Keeps the cookies that one server has set in one session, such as a load balancer's.
//!
//! Every request of a session goes to one origin, so `Domain` and `Secure` have nothing to decide.

use std::time::SystemTime;

use cookie::Cookie;
use cookie::time::OffsetDateTime;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};

const MAX_COOKIES: usize = 32;
/// The size of all cookies together. Many servers refuse a header of 8 KiB.
const MAX_BYTES: usize = 6 << 10;

/// The cookies, oldest first. The oldest make room for new ones.
#[derive(Default)]
pub(super) struct CookieJar(Vec<Stored>);

struct Stored {
    name: String,
    value: String,
    path: String,
    expires: Option<OffsetDateTime>,
}

impl CookieJar {
    /// Keeps the cookies that a response sets, and forgets those that it deletes.
    pub(super) fn store(&mut self, response: &HeaderMap, now: impl Fn() -> SystemTime) {
        for header in response.get_all(SET_COOKIE) {
            if let Some(cookie) = header.to_str().ok().and_then(|text| Cookie::parse(text).ok()) {
                self.insert(&cookie, now().into());
            }
        }
    }

    fn insert(&mut self, cookie: &Cookie<'_>, now: OffsetDateTime) {
        let new = Stored {
            name: cookie.name().into(),
            value: cookie.value().into(),
            path: cookie.path().filter(|path| path.starts_with('/')).unwrap_or("/").into(),
            expires: cookie.max_age().map(|age| now.saturating_add(age)).or(cookie.expires_datetime()),
        };
        self.0.retain(|old| old.is_live(now) && (&old.name, &old.path) != (&new.name, &new.path));
        if new.is_live(now) && new.bytes() <= MAX_BYTES {
            self.0.push(new);
        }
        while self.0.len() > MAX_COOKIES || self.0.iter().map(Stored::bytes).sum::<usize>() > MAX_BYTES {
            self.0.remove(0);
        }
    }

    /// Adds the cookies for a path to a request. One that the request has already, by name, is not replaced.
    pub(super) fn add_to(&self, request: &mut HeaderMap, path: &str, now: impl Fn() -> SystemTime) {
        if self.0.is_empty() {
            return;
        }
        let own: Vec<_> = request.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
        let mut header = own.join(&b"; "[..]);
        let own = String::from_utf8_lossy(&header).into_owned();
        let is_own = |name: &str| Cookie::split_parse(own.as_str()).flatten().any(|it| it.name() == name);
        let now = now().into();
        for cookie in self.0.iter().filter(|it| it.is_live(now) && it.covers(path) && !is_own(&it.name)) {
            let separator = if header.is_empty() { "" } else { "; " };
            header.extend(format!("{separator}{}={}", cookie.name, cookie.value).bytes());
        }
        if let Some(mut value) = HeaderValue::from_bytes(&header).ok().filter(|value| !value.is_empty()) {
            value.set_sensitive(true);
            request.insert(COOKIE, value);
        }
    }
}

impl Stored {
    fn is_live(&self, now: OffsetDateTime) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }

    fn covers(&self, path: &str) -> bool {
        let is_boundary = |rest: &str| rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/');
        path.strip_prefix(&self.path).is_some_and(is_boundary)
    }

    fn bytes(&self) -> usize {
        self.name.len() + self.value.len() + self.path.len()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    fn jar(cookies: &[impl AsRef<str>]) -> CookieJar {
        let mut jar = CookieJar::default();
        let response = cookies.iter().map(|text| (SET_COOKIE, text.as_ref().parse().unwrap())).collect();
        jar.store(&response, || UNIX_EPOCH);
        jar
    }

    fn sent(jar: &CookieJar, own: Option<&'static str>, seconds: u64) -> String {
        let mut request = own.map(|own| (COOKIE, HeaderValue::from_static(own))).into_iter().collect();
        jar.add_to(&mut request, "/v1/mcp", || UNIX_EPOCH + Duration::from_secs(seconds));
        request.get(COOKIE).map_or("none", |value| value.to_str().unwrap()).into()
    }

    #[test]
    fn a_cookie_is_replaced_deleted_and_expires() {
        let dated = "d=\"1\"; Expires=Thu, 01 Jan 1970 00:02:00 GMT";
        let jar = jar(&["a=1", "a=2; Max-Age=60", "b=1", "b=; Max-Age=0", "junk", dated]);
        assert_eq!(
            [0, 60, 120].map(|seconds| sent(&jar, None, seconds)),
            ["a=2; d=\"1\"", "d=\"1\"", "none"]
        );
    }

    #[test]
    fn a_cookie_goes_only_to_its_path() {
        let jar = jar(&["a=1; Path=/v1", "b=1; Path=/v", "c=1; Path=/v1/", "d=1; Path=/other"]);
        assert_eq!(sent(&jar, None, 0), "a=1; c=1");
    }

    #[test]
    fn a_configured_cookie_stays() {
        assert_eq!(sent(&jar(&["login=theirs", "lb=1"]), Some("login=mine"), 0), "login=mine; lb=1");
    }

    #[test]
    fn the_jar_is_bounded_and_keeps_the_newest() {
        for (size, kept) in [(1, MAX_COOKIES), (2000, 3)] {
            let mut cookies: Vec<_> = (0..100).map(|it| format!("c{it}={}", "x".repeat(size))).collect();
            cookies.push(format!("huge={}; Max-Age=99999999999999999999", "x".repeat(MAX_BYTES)));
            let jar = jar(&cookies);
            assert_eq!((jar.0.len(), jar.0.last().unwrap().name.as_str()), (kept, "c99"));
        }
    }
}
