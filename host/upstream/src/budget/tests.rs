use std::pin::pin;
use std::task::{Context, Waker};

use super::*;

const MIB: usize = 1 << 20;

fn grows(charge: &mut Charge, bytes: usize) -> bool {
    pin!(charge.resize(bytes)).poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

fn total(budget: &Budget) -> usize {
    budget.state.lock().total
}

/// Reads a MiB more of each message that has room, and queues those that are whole. Returns whether any moved.
fn read_on(reading: &mut [Option<Charge>], queued: &mut [Option<Charge>], size: usize) -> bool {
    let mut moved = false;
    for (slot, whole) in reading.iter_mut().zip(queued).rev() {
        let Some(charge) = slot else { continue };
        moved |= grows(charge, charge.bytes + MIB);
        if charge.bytes == size {
            *whole = charge.account.queue(size);
            *slot = None;
        }
    }
    moved
}

fn ask(account: &Account, count: usize) -> (Vec<Option<Charge>>, Vec<Option<Charge>>) {
    (0..count).map(|_| (Some(account.for_request().charge()), None)).unzip()
}

#[test]
fn a_caller_that_reads_nothing_leaves_room_for_another() {
    let budget = Budget::new(256 * MIB);
    let (mut reading, mut queued) = ask(&budget.account(Some("ann")), 60);
    while read_on(&mut reading, &mut queued, 20 * MIB) {}
    assert!(total(&budget) < 170 * MIB, "{}", total(&budget) / MIB);
    assert!(!grows(&mut budget.account(Some("ann")).charge(), MIB));
    assert!(grows(&mut budget.account(Some("ann")).charge(), SMALL_BYTES));
    assert!(grows(&mut budget.account(Some("bob")).charge(), 64 * MIB));
    drop((reading, queued));
    assert_eq!(total(&budget), 0);
}

#[test]
fn a_client_that_reads_in_order_gets_every_answer_although_the_last_come_first() {
    let budget = Budget::new(256 * MIB);
    let (mut reading, mut queued) = ask(&budget.account(None), 60);
    for next in 0..60 {
        while read_on(&mut reading, &mut queued, 20 * MIB) {}
        assert!(queued[next].take().is_some(), "answer {next} is stuck");
    }
}

#[test]
fn many_parties_pass_the_limit_by_one_message_at_most_and_all_finish() {
    let budget = Budget::new(16 * MIB);
    let (mut reading, mut queued): (Vec<_>, Vec<_>) =
        (0..40).map(|_| (Some(budget.account(None).charge()), None)).unzip();
    for _ in 0..40 {
        while read_on(&mut reading, &mut queued, 20 * MIB) {}
        assert!(total(&budget) <= 36 * MIB);
        assert!(queued.iter_mut().find_map(Option::take).is_some());
    }
    assert_eq!(total(&budget), 0);
}

#[test]
fn what_cannot_wait_is_refused_at_the_limit() {
    let budget = Budget::new(MIB);
    let _answer = budget.account(None).queue(MIB / 2);
    let mut body = budget.account(None).charge();
    assert_eq!((body.add_now(MIB / 2), body.add_now(1)), (Ok(()), Err(MIB)));
}

#[test]
fn modest_messages_pass_while_large_ones_fill_the_budget_but_only_up_to_a_share() {
    let budget = Budget::new(256 * MIB);
    let _unread: Vec<_> = (0..16).map(|_| budget.account(None).queue(20 * MIB)).collect();
    let account = budget.account(None);
    assert_eq!(budget.account(None).charge().add_now(50_000), Ok(()));
    assert!(!grows(&mut account.charge(), MIB));
    let unread: Vec<_> = (0..1000)
        .map_while(|_| grows(&mut account.charge(), 100_000).then(|| account.queue(100_000)))
        .collect();
    assert_eq!(unread.len(), 21);
    assert!(grows(&mut budget.account(None).charge(), 100_000));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_message_fails_only_once_it_holds_up_others() {
    let budget = Budget::new(256 * MIB);
    let mut half_read = budget.account(None).charge();
    assert!(grows(&mut half_read, 20 * MIB));
    let mut stalled = pin!(half_read.next_piece("a", std::future::pending::<()>()));
    assert!(timeout(10 * STALL_TIMEOUT, &mut stalled).await.is_err());
    let _others = budget.account(None).queue(230 * MIB);
    assert_eq!(timeout(2 * STALL_TIMEOUT, stalled).await, Ok(Err(Cause::Stalled)));
}
