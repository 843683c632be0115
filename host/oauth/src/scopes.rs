//! Lists of OAuth scopes.

const MAX_SCOPES: usize = 256;

/// Returns the scopes in these texts, in order and once each. Each text is a scope or a space-separated list.
pub(crate) fn union<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Vec<String> {
    let mut scopes: Vec<String> = Vec::new();
    for text in texts {
        for scope in text.as_ref().split_whitespace() {
            if scopes.len() < MAX_SCOPES && !scopes.iter().any(|known| known == scope) {
                scopes.push(scope.to_owned());
            }
        }
    }
    scopes
}

pub(crate) fn covers(held: &[String], wanted: &[String]) -> bool {
    wanted.iter().all(|scope| held.contains(scope))
}
