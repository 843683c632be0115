//! Checks the store against a plain list of every charge, which is summed anew for each question.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::block_on;
use crate::redis::server::Server;
use crate::{Limit, Peek, Refusal, SqliteStore, Store, Take, Window};

const COUNTERS: [(&str, Window); 3] =
    [("a", Window::Sliding(20)), ("a", Window::Fixed(16)), ("b", Window::Sliding(7))];

#[derive(Clone, Debug)]
enum Command {
    Take(Vec<Limit>),
    Refund(usize),
    MoveClock(i64),
}

struct Charge {
    call: usize,
    time: u64,
    amount: i64,
}

/// The windows above differ, so each stands for its counter.
#[derive(Default)]
struct Model(HashMap<Window, Vec<Charge>>);

impl Model {
    fn charges(&self, window: Window) -> impl Iterator<Item = &Charge> {
        self.0.get(&window).into_iter().flatten()
    }

    fn time(&self, window: Window, now: u64) -> u64 {
        self.charges(window).map(|charge| charge.time).fold(now, u64::max)
    }

    fn used(&self, window: Window, now: u64) -> i64 {
        let now = self.time(window, now);
        let counts = |time: u64| match window {
            Window::Sliding(length) => now - time < length,
            Window::Fixed(length) => now / length == time / length,
        };
        self.charges(window).filter(|charge| counts(charge.time)).map(|charge| charge.amount).sum()
    }

    fn peek(&self, limits: &[Limit], now: u64) -> Peek {
        let mut peek = Peek::default();
        let mut refusals = Vec::new();
        for (index, limit) in limits.iter().enumerate() {
            peek.used.push(self.used(limit.window, now));
            let cost = greatest_cost(limits, limit.window, limit.monitor).unwrap();
            let fits = |wait: &u64| self.used(limit.window, now + wait) + cost <= limit.max;
            let retry_after_ms = if cost > limit.max { None } else { (0..u64::MAX).find(fits) };
            if retry_after_ms != Some(0) {
                let list = if limit.monitor { &mut peek.monitored } else { &mut refusals };
                list.push(Refusal { index, retry_after_ms });
            }
        }
        peek.refused = refusals.into_iter().rev().max_by_key(|one| one.retry_after_ms.unwrap_or(u64::MAX));
        peek
    }

    fn charge(&mut self, call: usize, limits: &[Limit], monitored: &[Refusal], now: u64) {
        for (_, window) in COUNTERS {
            let full = monitored.iter().any(|refusal| limits[refusal.index].window == window);
            let amount = greatest_cost(limits, window, false)
                .or(greatest_cost(limits, window, true).filter(|_| !full));
            if let Some(amount @ 1..) = amount {
                let time = self.time(window, now);
                self.0.entry(window).or_default().push(Charge { call, time, amount });
            }
        }
    }

    fn refund(&mut self, call: usize) {
        for charge in self.0.values_mut().flatten().filter(|charge| charge.call == call) {
            charge.amount = 0;
        }
    }
}

fn greatest_cost(limits: &[Limit], window: Window, with_monitors: bool) -> Option<i64> {
    let sharers = limits.iter().filter(|limit| limit.window == window && (with_monitors || !limit.monitor));
    sharers.map(|limit| limit.cost).max()
}

async fn compare(store: &dyn Store, steps: Vec<Command>) {
    let mut model = Model::default();
    let mut receipts = Vec::new();
    let mut now = 1000_u64;
    for (call, step) in steps.into_iter().enumerate() {
        match step {
            Command::Take(limits) => {
                let expected = model.peek(&limits, now);
                assert_eq!(store.peek(&limits, now).await.unwrap(), expected);
                match store.take(&limits, now).await.unwrap() {
                    Take::Refused(refusal) => assert_eq!(Some(refusal), expected.refused),
                    Take::Taken { receipt, monitored } => {
                        assert_eq!((None, &monitored), (expected.refused, &expected.monitored));
                        model.charge(call, &limits, &monitored, now);
                        receipts.push((call, receipt));
                    }
                }
            }
            Command::Refund(age) => {
                if let Some(position) = receipts.len().checked_sub(age) {
                    let (call, receipt) = receipts.remove(position);
                    store.refund(receipt).await.unwrap();
                    model.refund(call);
                }
            }
            Command::MoveClock(by) => now = now.saturating_add_signed(by),
        }
    }
}

fn step() -> impl Strategy<Value = Command> {
    let limit = (0..COUNTERS.len(), 3..12_i64, 0..5_i64, prop::bool::weighted(0.2)).prop_map(
        |(which, max, cost, monitor)| {
            let (name, window) = COUNTERS[which];
            Limit { counter: name.to_owned(), label: String::new(), max, cost, window, monitor }
        },
    );
    prop_oneof![
        5 => prop::collection::vec(limit, 1..4).prop_map(Command::Take),
        1 => (1..8_usize).prop_map(Command::Refund),
        4 => (-6..12_i64).prop_map(Command::MoveClock),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn exactly_what_fits_is_admitted(steps in prop::collection::vec(step(), 1..500)) {
        let store = SqliteStore::in_memory("p").unwrap();
        block_on(compare(&store, steps));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn exactly_what_fits_is_admitted_by_redis(steps in prop::collection::vec(step(), 1..500)) {
        let server = Server::start();
        block_on(compare(&server.store_on_callers_clock("p"), steps));
    }
}
