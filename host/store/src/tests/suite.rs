//! One list of cases, run on each kind of store.

use super::{admit, put, sliding, used, value};
use crate::{Gauge, Limit, Refusal, SqliteStore, Store, StoreError, Take, Window};

macro_rules! on_every_store {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            use super::SqliteStore;

            #[tokio::test]
            async fn in_memory() {
                super::$case(&SqliteStore::in_memory("p").unwrap()).await;
            }

            #[tokio::test]
            async fn in_a_file() {
                let dir = tempfile::tempdir().unwrap();
                let store = SqliteStore::open(dir.path(), "p").unwrap();
                super::$case(&store).await;
            }

            #[tokio::test]
            async fn in_redis() {
                let server = crate::redis::server::Server::start();
                super::$case(&server.store_on_callers_clock("p")).await;
            }
        }
    )*};
}

on_every_store!(
    a_sliding_window_frees_each_charge_in_turn,
    a_fixed_window_resets_on_its_boundary,
    a_call_takes_all_or_none,
    a_shared_counter_is_charged_once,
    a_monitor_limit_only_reports,
    a_refund_goes_into_its_own_window,
    a_clock_that_steps_back_frees_nothing,
    a_limit_recovers_in_one_window_from_a_clock_that_was_ahead,
    a_clock_that_is_far_behind_for_a_while_frees_nothing,
    skew_of_a_minute_frees_nothing,
    upkeep_drops_only_expired_approvals,
    forgetting_drops_matching_counters_and_their_receipts,
    extreme_values_do_not_overflow,
    nonsense_is_an_error,
    a_state_changes_only_from_the_version_that_was_read,
    a_state_expires_unless_it_is_renewed,
    an_old_version_never_works_again,
    forgetting_drops_matching_states,
    a_states_key_and_times_are_bounded,
    a_state_is_spent_once_with_the_limits,
    a_full_limit_spends_nothing,
    only_the_live_version_can_be_spent,
    keys_are_those_of_one_family_that_are_live,
    gauges_show_the_counters_that_hold_something,
    prefixes_are_those_in_use,
);

async fn refusal(store: &dyn Store, limits: &[Limit], now_ms: u64) -> (usize, Option<u64>) {
    match store.take(limits, now_ms).await.unwrap() {
        Take::Refused(refusal) => (refusal.index, refusal.retry_after_ms),
        Take::Taken { .. } => panic!("{limits:?} fit at {now_ms}"),
    }
}

fn costing(cost: i64, limit: &Limit) -> Limit {
    Limit { cost, ..limit.clone() }
}

async fn a_sliding_window_frees_each_charge_in_turn(store: &dyn Store) {
    let limit = sliding("c", 3, 1000);
    for now in [0, 300, 600] {
        admit(store, &limit, now).await;
    }
    for (cost, wait) in [(1, Some(1)), (2, Some(301)), (3, Some(601)), (4, None)] {
        assert_eq!(refusal(store, &[costing(cost, &limit)], 999).await, (0, wait));
    }
    admit(store, &limit, 1000).await;
}

async fn a_fixed_window_resets_on_its_boundary(store: &dyn Store) {
    let limit = Limit { window: Window::Fixed(1000), ..sliding("c", 1, 1) };
    admit(store, &limit, 1900).await;
    assert_eq!(refusal(store, &[costing(1, &limit)], 1950).await, (0, Some(50)));
    admit(store, &limit, 2000).await;
}

async fn a_call_takes_all_or_none(store: &dyn Store) {
    let limits = [sliding("roomy", 9, 1000), sliding("short", 1, 1000), sliding("long", 1, 5000)];
    assert!(matches!(store.take(&limits, 0).await, Ok(Take::Taken { .. })));
    assert_eq!(refusal(store, &limits, 0).await, (2, Some(5000)));
    assert_eq!(store.peek(&limits, 0).await.unwrap().used, [1, 1, 1]);
}

async fn a_shared_counter_is_charged_once(store: &dyn Store) {
    let limits = [costing(3, &sliding("c", 10, 1000)), sliding("c", 5, 1000)];
    assert!(matches!(store.take(&limits, 0).await, Ok(Take::Taken { .. })));
    assert_eq!(used(store, &limits[0], 0).await, 3);
    assert_eq!(refusal(store, &limits, 0).await, (1, Some(1000)));
}

async fn a_monitor_limit_only_reports(store: &dyn Store) {
    let limits = [sliding("enforced", 9, 1000), Limit { monitor: true, ..sliding("watched", 1, 1000) }];
    for expected in [vec![], vec![Refusal { index: 1, retry_after_ms: Some(1000) }]] {
        let Ok(Take::Taken { monitored, .. }) = store.take(&limits, 0).await else { panic!("not taken") };
        assert_eq!(monitored, expected);
    }
    assert_eq!(store.peek(&limits, 0).await.unwrap().used, [2, 1]);
}

async fn a_refund_goes_into_its_own_window(store: &dyn Store) {
    for window in [Window::Sliding(1000), Window::Fixed(1000)] {
        let limit = Limit { window, ..sliding("c", 5, 1) };
        let expired = admit(store, &limit, 0).await;
        let live = admit(store, &limit, 1000).await;
        admit(store, &limit, 1500).await;
        store.refund(expired).await.unwrap();
        assert_eq!(used(store, &limit, 1500).await, 2);
        store.refund(live).await.unwrap();
        assert_eq!(used(store, &limit, 1500).await, 1);
    }
}

async fn a_clock_that_steps_back_frees_nothing(store: &dyn Store) {
    let limit = sliding("c", 2, 1000);
    admit(store, &limit, 5000).await;
    admit(store, &limit, 100).await;
    assert_eq!(used(store, &limit, 5999).await, 2);
    assert_eq!(refusal(store, &[limit], 200).await, (0, Some(5800)));
}

async fn forgetting_drops_matching_counters_and_their_receipts(store: &dyn Store) {
    let (mine, other) = (sliding("s1/é", 1, 1000), sliding("s10/é", 1, 1000));
    admit(store, &other, 0).await;
    let stale = admit(store, &mine, 0).await;
    store.forget("s1/").await.unwrap();
    admit(store, &mine, 0).await;
    store.refund(stale).await.unwrap();
    assert_eq!(store.peek(&[mine, other], 0).await.unwrap().used, [1, 1]);
}

async fn extreme_values_do_not_overflow(store: &dyn Store) {
    let limit = costing(i64::MAX, &sliding("c", i64::MAX, 10));
    for now in [0, 10, 20] {
        store.refund(admit(store, &limit, now).await).await.unwrap();
        admit(store, &limit, now).await;
        assert_eq!(refusal(store, &[costing(1, &limit)], now).await, (0, Some(10)));
    }
    let forever = sliding("forever", 1, u64::MAX);
    admit(store, &forever, u64::MAX).await;
    assert_eq!(used(store, &forever, u64::MAX).await, 1);
}

async fn nonsense_is_an_error(store: &dyn Store) {
    let long = sliding(&"c".repeat(5000), 1, 1);
    for limit in [costing(-1, &sliding("c", 1, 1)), sliding("c", -1, 1), sliding("c", 1, 0), long] {
        assert!(matches!(store.take(&[limit], 0).await, Err(StoreError::Invalid(_))));
    }
}

async fn a_state_changes_only_from_the_version_that_was_read(store: &dyn Store) {
    let absent = store.state("k", 0).await.unwrap();
    assert_eq!(absent.value, None);
    put(store, "other", Some("0"), 0).await;
    assert!(store.set_state("k", absent.version, Some("é"), 1000, 0).await.unwrap());
    for stale in [absent.version, u64::MAX] {
        assert!(!store.set_state("k", stale, Some("lost"), 1000, 0).await.unwrap());
        assert!(!store.set_state("k", stale, None, 1000, 0).await.unwrap());
    }
    assert_eq!(value(store, "k", 0).await.as_deref(), Some("é"));
}

async fn a_state_expires_unless_it_is_renewed(store: &dyn Store) {
    put(store, "k", Some("1"), 0).await;
    put(store, "k", Some("1"), 999).await;
    assert_eq!(value(store, "k", 1998).await.as_deref(), Some("1"));
    assert_eq!(value(store, "k", 1999).await, None);
    put(store, "k", Some("2"), 1999).await;
    assert_eq!(value(store, "k", 1999).await.as_deref(), Some("2"));
}

async fn an_old_version_never_works_again(store: &dyn Store) {
    let mut old = Vec::new();
    for (next, now) in [(Some("1"), 0), (None, 0), (Some("1"), 0), (Some("1"), 5000), (None, 5000)] {
        let version = store.state("k", now).await.unwrap().version;
        assert!(!old.contains(&version));
        old.push(version);
        put(store, "k", next, now).await;
        for stale in &old {
            assert!(!store.set_state("k", *stale, Some("lost"), 1000, now).await.unwrap());
        }
        assert_eq!(value(store, "k", now).await.as_deref(), next);
    }
}

async fn forgetting_drops_matching_states(store: &dyn Store) {
    put(store, "s10/é", Some("1"), 0).await;
    put(store, "s1/é", Some("1"), 0).await;
    let stale = store.state("s1/é", 0).await.unwrap().version;
    store.forget("s1/").await.unwrap();
    assert!(!store.set_state("s1/é", stale, Some("2"), 1000, 0).await.unwrap());
    assert_eq!((value(store, "s1/é", 0).await, value(store, "s10/é", 0).await), (None, Some("1".into())));
}

async fn a_states_key_and_times_are_bounded(store: &dyn Store) {
    let long = "k".repeat(5000);
    assert!(matches!(store.set_state(&long, 0, Some("1"), 1, 0).await, Err(StoreError::LongKey(_))));
    let version = store.state("k", u64::MAX).await.unwrap().version;
    assert!(store.set_state("k", version, Some("1"), u64::MAX, u64::MAX).await.unwrap());
    assert_eq!(value(store, "k", u64::MAX).await.as_deref(), Some("1"));
}

async fn filed(store: &dyn Store) -> u64 {
    put(store, "k", Some("1"), 0).await;
    store.state("k", 0).await.unwrap().version
}

async fn a_state_is_spent_once_with_the_limits(store: &dyn Store) {
    let limit = [sliding("c", 5, 1000)];
    for limits in [&limit[..], &[]] {
        let version = filed(store).await;
        assert!(matches!(store.take_spending(limits, "k", version, 0).await, Ok(Some(Take::Taken { .. }))));
        assert!(matches!(store.take_spending(limits, "k", version, 0).await, Ok(None)));
        assert_eq!((value(store, "k", 0).await, used(store, &limit[0], 0).await), (None, 1));
    }
}

async fn a_full_limit_spends_nothing(store: &dyn Store) {
    let (limits, version) = ([sliding("c", 1, 100)], filed(store).await);
    admit(store, &limits[0], 0).await;
    assert!(matches!(store.take_spending(&limits, "k", version, 0).await, Ok(Some(Take::Refused(_)))));
    assert!(matches!(store.take_spending(&limits, "k", version, 100).await, Ok(Some(Take::Taken { .. }))));
}

async fn only_the_live_version_can_be_spent(store: &dyn Store) {
    let limits = [sliding("c", 5, 5000)];
    let absent = store.state("absent", 0).await.unwrap().version;
    let stale = filed(store).await;
    put(store, "k", Some("2"), 0).await;
    let live = store.state("k", 0).await.unwrap().version;
    for (key, version, now) in [("absent", absent, 0), ("k", stale, 0), ("k", live, 1000)] {
        assert!(matches!(store.take_spending(&limits, key, version, now).await, Ok(None)), "{key} at {now}");
    }
    assert_eq!(used(store, &limits[0], 1000).await, 0);
}

async fn keys_are_those_of_one_family_that_are_live(store: &dyn Store) {
    for (key, now) in [("a/old", 0), ("a/é", 500), ("a0", 500), ("ab/1", 500)] {
        put(store, key, Some("1"), now).await;
    }
    put(&*store.under("q"), "a/other", Some("1"), 500).await;
    assert_eq!(store.keys("a/", 1000).await.unwrap(), ["a/é"]);
}

async fn gauges_show_the_counters_that_hold_something(store: &dyn Store) {
    let (old, raised) = (sliding("old", 1, 100), sliding("c", 9, 1000));
    let fixed = Limit { window: Window::Fixed(1000), ..sliding("fixed", 2, 1) };
    for (limit, now) in [(&old, 0), (&sliding("c", 5, 1000), 0), (&fixed, 10), (&costing(3, &raised), 20)] {
        admit(store, limit, now).await;
    }
    let gauge = |limit, used| Gauge { limit: costing(0, limit), used };
    assert_eq!(store.gauges(500).await.unwrap(), [gauge(&raised, 4), gauge(&fixed, 1)]);
    assert!(store.under("q").gauges(500).await.unwrap().is_empty());
}

async fn prefixes_are_those_in_use(store: &dyn Store) {
    put(store, "k", Some("1"), 0).await;
    admit(&*store.under("q"), &sliding("c", 1, 2000), 0).await;
    for (now, expected) in [(0, vec!["p", "q"]), (1000, vec!["q"]), (2000, vec![])] {
        let mut prefixes = store.prefixes(now).await.unwrap();
        prefixes.sort();
        assert_eq!(prefixes, expected);
    }
}

const YEAR: u64 = 365 * 86_400_000;

async fn a_limit_recovers_in_one_window_from_a_clock_that_was_ahead(store: &dyn Store) {
    for (window, wait) in [(Window::Sliding(2000), 2000), (Window::Fixed(2000), 1500)] {
        let limits = [Limit { window, ..sliding("c", 2, 1) }];
        let [limit] = &limits;
        let ahead = admit(store, limit, YEAR).await;
        admit(store, limit, YEAR + 1).await;
        assert_eq!(store.peek(&limits, 500).await.unwrap().refused.unwrap().retry_after_ms, Some(wait));
        assert_eq!(refusal(store, &limits, 500).await, (0, Some(wait)));
        assert_eq!(refusal(store, &limits, 499 + wait).await, (0, Some(1)));
        admit(store, limit, 500 + wait).await;
        store.refund(ahead).await.unwrap();
        admit(store, limit, 500 + wait).await;
        assert_eq!(refusal(store, &limits, 500 + wait).await, (0, Some(2000)));
    }
}

async fn a_clock_that_is_far_behind_for_a_while_frees_nothing(store: &dyn Store) {
    for window in [Window::Sliding(2000), Window::Fixed(2000)] {
        let limits = [Limit { window, ..sliding("c", 3, 1) }];
        admit(store, &costing(2, &limits[0]), YEAR).await;
        admit(store, &limits[0], 0).await;
        assert_eq!(refusal(store, &limits, 0).await, (0, Some(2000)));
        assert_eq!(used(store, &limits[0], YEAR + 100).await, 2);
        admit(store, &limits[0], YEAR + 100).await;
        assert_eq!(refusal(store, &limits, YEAR + 100).await, (0, Some(1900)));
    }
}

async fn skew_of_a_minute_frees_nothing(store: &dyn Store) {
    let limits = [sliding("c", 2, 2000)];
    admit(store, &limits[0], 60_000).await;
    admit(store, &limits[0], 0).await;
    for now in [0, 60_500, 2500, 61_999] {
        assert_eq!(refusal(store, &limits, now).await, (0, Some(62_000 - now)));
    }
}

async fn upkeep_drops_only_expired_approvals(store: &dyn Store) {
    for (key, now) in [("approval/old", 0), ("approval/new", 500), ("other/old", 0)] {
        put(store, key, Some("1"), now).await;
    }
    store.under("q").maintain(1000).await.unwrap();
    assert_eq!(store.keys("approval/", 0).await.unwrap(), ["approval/new"]);
    assert_eq!(store.keys("other/", 0).await.unwrap(), ["other/old"]);
}
