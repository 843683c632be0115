//! Makes commands.

use crate::ESCAPES;

const PROGRAMS: &[&str] = &[
    "ok",
    "ok",
    "ok",
    "'ok'",
    "o\\k",
    "tool status",
    "tool",
    "tool -C",
    "command ok",
    "time ok",
    "! ok",
    "echo",
    "printf",
    "test",
    "cat",
    "cat",
    "cat $f",
    "cat \"$f\"",
    "$p",
    "tool $t",
    "CI=1 ok",
    "f=x ok",
    "[[ -f $f ]]",
];
const WORDS: &[&str] = &[
    "x",
    "bad",
    "push",
    "-v",
    "'; bad'",
    "\"; bad\"",
    "'$(bad)'",
    "\"\\$(bad)\"",
    "\\;",
    "$B",
    "\"$P\"",
    "${B}",
    "\"$V\"",
    "${U:-bad}",
    "*",
    "{x,bad}",
    "x#",
    "$f",
    "\"$f\"",
    "${f}v",
    "${f%x}",
    "$API_KEY",
    ".en{x,v}",
    ".e[n]v",
    "<$f",
    ">$f",
    "\\\n",
    "2>&1",
    "<push",
    "<<<bad",
    ">/dev/null ",
];
/// Commands that change what later ones mean.
const CHANGES: &[&str] = &[
    "f=x",
    "f=x",
    "f=.env",
    "f=.en",
    "f=",
    "f='x .env'",
    "f=$t",
    "f=$(ok)",
    "p=ok",
    "p=bad",
    "t=status",
    "t=push",
    "t=.env",
    "API_KEY=x",
    "export f=x",
    "read f <<<.env",
    "cd sub",
    "cd sub",
    "cd ..",
    "cd missing",
    "true",
    "false",
    "break",
    "continue",
];
/// Lines of a commit message.
const PROSE: &[&str] =
    &["Don't", "a (b)", "1) c", "\"d", "`bad`", "$(bad)", "# e's", ")\"; bad; \"", "E)", "\\"];
const OPERATORS: &[&str] = &["; ", " && ", " || ", " | ", " & ", "\n", " # bad\n"];
/// None has a slash, so no mutation can name a file outside the folder that a command is in.
const MUTATIONS: &[&str] = &[
    "'", "\"", "`", "\\", "\\\n", "\n", " ", "\t", "\r", "#", "$", "$(", "(", ")", "{", "}", "${", "[", "]",
    ",", ";", "&", "|", "<", ">", "<<", "-", "=", "!", "E", "2", "$$", "$'", "@P", "V", "bad", " bad ",
    "{Z..a}", "%n", "fi", "done", "then ", "do ", "f=",
];

/// Builds a command from a grammar, then damages it.
pub(crate) struct Generator {
    state: u64,
    pieces: Vec<&'static str>,
}

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        Self { state: seed, pieces: Vec::new() }
    }

    pub(crate) fn generate(&mut self) -> String {
        self.pieces.clear();
        self.add(&["", "f=x; p=ok; t=status; ", "f=x; p=ok; t=status; "]);
        self.list(2);
        for _ in 0..self.below(3) {
            let (place, mutation) = (self.below(self.pieces.len()), self.pick(MUTATIONS));
            match self.below(4) {
                0 => self.pieces[place] = "",
                1 => self.pieces[place] = mutation,
                _ => self.pieces.insert(place, mutation),
            }
        }
        self.pieces.concat()
    }

    fn list(&mut self, depth: usize) {
        self.command(depth);
        while self.below(3) == 0 {
            self.add(OPERATORS);
            self.command(depth);
        }
    }

    fn command(&mut self, depth: usize) {
        match self.below(28) {
            0 => self.add(ESCAPES),
            1 if depth > 0 => self.nest(&["(", " "], depth, &[")"]),
            2 if depth > 0 => self.nest(&["{", " "], depth, &["; ", "}"]),
            3 => {
                self.add(&["ok <<E", "ok <<'E'", "ok <<-E", "ok <<\\E"]);
                for _ in 0..self.below(3) {
                    self.pieces.push("\n");
                    self.word(depth);
                }
                self.pieces.extend(["\n", "E", "\n", "ok"]);
            }
            4..=9 => self.add(CHANGES),
            10 if depth > 0 => {
                self.nest(&["if "], depth, &["; ", "then "]);
                self.list(depth - 1);
                self.add(&["; else ", "; elif false; then ", "\n"]);
                self.nest(&[], depth, &["; ", "fi"]);
            }
            11 if depth > 0 => {
                self.add(&["for f in ", "for p in ok ", "for i in 1 2 "]);
                self.word(depth);
                self.nest(&["; ", "do "], depth, &["\n", "done"]);
            }
            // One piece, so that no mutation makes a loop without end.
            12 if depth > 0 => self.nest(&["echo .env | while read f; do "], depth, &["; ", "done"]),
            13 => {
                self.pieces.extend(["ok \"$(", "cat <<'E'", "\n"]);
                for _ in 0..=self.below(3) {
                    self.add(PROSE);
                    self.add(&[" ", "\n"]);
                }
                self.pieces.extend(["\n", "E", "\n", ")\""]);
            }
            _ => {
                self.add(PROGRAMS);
                for _ in 0..self.below(4) {
                    self.pieces.push(" ");
                    self.word(depth);
                }
            }
        }
    }

    fn word(&mut self, depth: usize) {
        match self.below(24) {
            0 if depth > 0 => self.nest(&["$", "("], depth, &[")"]),
            1 if depth > 0 => self.nest(&["\"", "$", "("], depth, &[")", "\""]),
            2 if depth > 0 => self.nest(&["`"], depth, &["`"]),
            3 if depth > 0 => self.nest(&["<", "("], depth, &[")"]),
            4 if depth > 0 => self.nest(&["\"$(", "ok <<'E'", "\n"], depth, &["\n", "E", "\n", ")\""]),
            _ => self.add(WORDS),
        }
    }

    fn nest(&mut self, open: &[&'static str], depth: usize, close: &[&'static str]) {
        self.pieces.extend(open);
        self.list(depth - 1);
        self.pieces.extend(close);
    }

    fn add(&mut self, choices: &[&'static str]) {
        let piece = self.pick(choices);
        self.pieces.push(piece);
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.below(choices.len())]
    }

    /// A linear congruential generator; its high bits are the good ones.
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) as usize % bound
    }
}
