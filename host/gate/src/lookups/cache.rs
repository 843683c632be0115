//! Services' answers that may serve later calls. It is handed the time.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use callgate_mcp::Json;

const MAX_ANSWERS: usize = 10_000;
const MAX_BYTES: usize = 32 << 20;

/// The hash of a whole request and of its service's settings.
pub(super) type Key = [u8; 32];

/// When it is full, the answer that would expire first makes room.
#[derive(Default)]
pub(super) struct Cache {
    answers: HashMap<Key, (Instant, Json)>,
    by_expiry: BTreeSet<(Instant, Key)>,
    bytes: usize,
}

impl Cache {
    pub(super) fn get(&self, key: &Key, now: Instant) -> Option<Json> {
        self.answers.get(key).filter(|(expires, _)| now < *expires).map(|(_, answer)| answer.clone())
    }

    pub(super) fn insert(&mut self, key: Key, answer: Json, expires: Instant, now: Instant) {
        self.remove(&key);
        self.bytes += answer.text().len();
        while let Some(&(first_expiry, first)) = self.by_expiry.first()
            && (first_expiry <= now || self.answers.len() >= MAX_ANSWERS || self.bytes > MAX_BYTES)
        {
            self.remove(&first);
        }
        self.by_expiry.insert((expires, key));
        self.answers.insert(key, (expires, answer));
    }

    fn remove(&mut self, key: &Key) {
        if let Some((expires, answer)) = self.answers.remove(key) {
            self.by_expiry.remove(&(expires, *key));
            self.bytes -= answer.text().len();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use sha2::{Digest, Sha256};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn key(number: usize) -> Key {
        Sha256::digest(number.to_string()).into()
    }

    #[test]
    fn an_answer_serves_until_it_expires() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        cache.insert(key(1), true.into(), now + MINUTE, now);
        assert_eq!(cache.get(&key(1), now + MINUTE / 2), Some(true.into()));
        assert_eq!(cache.get(&key(1), now + MINUTE), None);
        assert_eq!(cache.get(&key(2), now), None);
    }

    #[test]
    fn the_number_and_the_size_of_the_answers_are_bounded() {
        let large = Json::string(&"a".repeat((1 << 20) - 2));
        for (answer, room) in [(Json::null(), MAX_ANSWERS), (large, MAX_BYTES >> 20)] {
            let (mut cache, now) = (Cache::default(), Instant::now());
            for number in 0..room + 5 {
                cache.insert(key(number), answer.clone(), now + MINUTE * (number as u32 + 1), now);
            }
            assert_eq!((cache.answers.len(), cache.by_expiry.len()), (room, room));
            assert_eq!([4, 5].map(|number| cache.get(&key(number), now).is_some()), [false, true]);
        }
    }
}
