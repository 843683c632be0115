//! What a held request does next, as a pure function of what the store has under its key.

use super::record::Status;

/// Whether the request is already waiting on an approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Waiting {
    /// It has not looked at the store yet.
    No,
    Yes,
    /// It was waiting, and that approval's time is up.
    Expired,
}

/// The facts about a stored approval that the next step depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stored {
    pub(crate) status: Status,
    /// Whether it is the one that this request has been waiting on.
    pub(crate) is_own: bool,
    /// Whether it shows every objection that the policy now has to the request.
    pub(crate) covers_request: bool,
    /// Whether the policy in force accepts whoever answered it.
    pub(crate) approver_accepted: bool,
    /// Whether an agent has already been told that it was refused.
    pub(crate) refusal_reported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transition {
    /// Ask for a new approval, in place of whatever is stored.
    Create,
    /// Start waiting on an approval that an identical request asked for.
    Join,
    KeepWaiting,
    /// Spend the approval, and run.
    Run,
    /// Tell the agent that a person refused.
    Refused,
    /// Nobody answered in time.
    TimedOut,
    /// An identical request used the approval first.
    Spent,
}

/// Whether the request must be evaluated again before [`next`] is asked. Time has passed if it is about to
/// run, or if its approval has been replaced, and the policy or the tool may have changed meanwhile.
pub(crate) fn needs_evaluation(waiting: Waiting, status: Status, is_own: bool) -> bool {
    status == Status::Approved || (waiting != Waiting::No && !is_own)
}

pub(crate) fn next(waiting: Waiting, stored: Option<Stored>) -> Transition {
    let Some(stored) = stored else {
        return match waiting {
            Waiting::No => Transition::Create,
            Waiting::Yes => Transition::Spent,
            Waiting::Expired => Transition::TimedOut,
        };
    };
    match stored.status {
        Status::Pending if stored.is_own => Transition::KeepWaiting,
        Status::Pending if stored.covers_request => Transition::Join,
        Status::Approved if stored.covers_request && stored.approver_accepted => Transition::Run,
        // A refusal reaches those who waited for it, or else the first retry. After that, the agent may ask again.
        Status::Refused if stored.is_own || !stored.refusal_reported => Transition::Refused,
        Status::Pending | Status::Approved | Status::Refused => Transition::Create,
    }
}

#[cfg(test)]
mod tests {
    use super::Status::{Approved, Pending, Refused};
    use super::*;

    /// `facts` has `o` for its own, `c` for covering, `a` for an accepted approver and `r` for reported.
    fn stored(status: Status, facts: &str) -> Option<Stored> {
        Some(Stored {
            status,
            is_own: facts.contains('o'),
            covers_request: facts.contains('c'),
            approver_accepted: facts.contains('a'),
            refusal_reported: facts.contains('r'),
        })
    }

    #[test]
    fn each_state_has_its_next_step() {
        for (waiting, stored, expected) in [
            (Waiting::No, None, Transition::Create),
            (Waiting::Yes, None, Transition::Spent),
            (Waiting::Expired, None, Transition::TimedOut),
            (Waiting::Yes, stored(Pending, "o"), Transition::KeepWaiting),
            (Waiting::No, stored(Pending, "c"), Transition::Join),
            (Waiting::Yes, stored(Pending, "c"), Transition::Join),
            (Waiting::No, stored(Pending, ""), Transition::Create),
            (Waiting::Yes, stored(Approved, "oca"), Transition::Run),
            (Waiting::No, stored(Approved, "ca"), Transition::Run),
            (Waiting::Yes, stored(Approved, "oa"), Transition::Create),
            (Waiting::Yes, stored(Approved, "oc"), Transition::Create),
            (Waiting::Yes, stored(Refused, "or"), Transition::Refused),
            (Waiting::No, stored(Refused, ""), Transition::Refused),
            (Waiting::No, stored(Refused, "car"), Transition::Create),
        ] {
            assert_eq!(next(waiting, stored), expected, "{waiting:?} with {stored:?}");
        }
    }

    #[test]
    fn a_request_runs_only_on_a_valid_approval_and_a_new_evaluation() {
        for waiting in [Waiting::No, Waiting::Yes, Waiting::Expired] {
            for (status, bits) in
                [Pending, Approved, Refused].into_iter().flat_map(|it| (0..16).map(move |n| (it, n)))
            {
                let facts: String =
                    "ocar".char_indices().filter(|(at, _)| bits >> at & 1 == 1).map(|it| it.1).collect();
                let runs = next(waiting, stored(status, &facts)) == Transition::Run;
                assert_eq!(runs, status == Approved && facts.contains("ca"), "{status:?} {facts}");
                assert!(!runs || needs_evaluation(waiting, status, facts.contains('o')));
            }
        }
    }
}
