//! Who may give a standing approval, and how many there may be.

use super::*;

const TEAM: &str = "tools: {write: {action: require_approval}}\napprovals: {approvers: [bob], remember: 1h}";

fn person(id: &str) -> Approver {
    Approver::Person { id: id.into(), groups: Vec::new() }
}

fn numbered(number: usize) -> Operation {
    Operation::new(ItemKind::Tool, "write", json(&format!(r#"{{"n":{number}}}"#))).unwrap()
}

impl Fixture {
    async fn give(&self, operation: Operation, by: Approver, term: &str) -> Result<String, AnswerError> {
        let answer = Answer::Remember(Remember { term: term.parse().unwrap(), any_arguments: false });
        let pending = self.hold(operation).await;
        Ok(self.admin.answer(&pending.approval().unwrap().id, by, &answer).await?.item.id)
    }
}

#[tokio::test]
async fn an_approver_gives_one_only_within_remember_and_only_approvers_revoke() {
    let fixture = Fixture::new(TEAM, None);
    for (by, term) in [("bob", "always"), ("bob", "61m"), ("eve", "1m")] {
        assert!(
            matches!(fixture.give(write(), person(by), term).await, Err(AnswerError::Barred(_))),
            "{by} {term}"
        );
    }
    let id = fixture.give(write(), person("bob"), "session").await.unwrap();
    let given = fixture.admin.standing().await.unwrap().remove(0).item;
    assert_eq!(given.expires_ms, Some(given.created_ms + 3_600_000));
    assert!(matches!(fixture.admin.revoke(&id, person("eve")).await, Err(AnswerError::Barred(_))));
    fixture.admin.revoke(&id, person("bob")).await.unwrap();

    let fixture = Fixture::new(&TEAM.replace(", remember: 1h", ""), None);
    assert!(matches!(fixture.give(write(), person("bob"), "session").await, Err(AnswerError::Barred(_))));
}

#[tokio::test]
async fn it_counts_only_while_its_giver_could_give_it() {
    let fixture = Fixture::new(TEAM, None);
    fixture.give(write(), person("bob"), "1h").await.unwrap();
    for (policy, expected) in [
        (TEAM.to_owned(), "allowed"),
        (TEAM.replace("bob", "cy"), "held"),
        (TEAM.replace(", remember: 1h", ""), "held"),
    ] {
        fixture.gate.publish(snapshot(&policy, None));
        assert_eq!(outcome(&fixture.authorize(write()).await), expected, "{policy}");
    }
}

#[tokio::test]
async fn a_session_may_have_100_and_a_prefix_1000() {
    let (fixture, admin) = (Fixture::new(HELD, None), Approver::Admin { id: "admin".into() });
    let (store, session) = (&fixture.gate.store, fixture.context.session.as_str());
    for (count, session, term) in [(99, session, "session"), (899, "any", "always")] {
        for number in 0..count {
            let key = format!("approval/standing/other/any/{session}/{number}");
            let version = store.state(&key, now_ms()).await.unwrap().version;
            store.set_state(&key, version, Some("{}"), 600_000, now_ms()).await.unwrap();
        }
        fixture.give(numbered(count), admin.clone(), term).await.unwrap();
        let one_more = fixture.give(numbered(0), admin.clone(), term).await;
        assert!(matches!(one_more, Err(AnswerError::TooManyStanding)), "{one_more:?}");
    }
    assert_eq!(fixture.admin.pending().await.unwrap().len(), 1);
}
