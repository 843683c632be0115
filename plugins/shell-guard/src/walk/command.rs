//! Simple commands: assignments, the builtins that change the shell, and the commands that others run.

use super::scope::{Scope, unknown};
use super::{Flow, Input, Run, WORK_PER_COMMAND, Walk, output};
use crate::effect::{self, Inner};
use crate::syntax::Assignment;
use crate::word::{Part, Word, is_variable_name, lists, program_name};
use crate::{Checked, parse};

const MAX_WRAPPERS: usize = 8;
/// Their output is from elsewhere, or was written so that it cannot be read.
const DOWNLOADERS: &str = "curl wget fetch http https aria2c nc ncat base64 xxd openssl";
const SHELL_BUILTINS: &str = "cd pushd popd export read";

impl Walk {
    pub(super) fn simple(
        &mut self,
        assignments: &[Assignment],
        words: &[Word],
        mut scope: Scope,
        input: &Input,
    ) -> Checked<Flow> {
        let downloads = self.downloads;
        let words = words.iter().map(|word| self.expand(word, &scope)).collect::<Checked<Vec<_>>>()?;
        let mut environment = Vec::new();
        for Assignment { name, value } in assignments {
            let value = self.expand(value, &scope)?;
            if words.is_empty() {
                self.trace.assigned.push(name.clone());
                scope.assign(name, if value.is_glob() && value.could_vanish() { unknown() } else { value });
            } else {
                // POSIX sh keeps the value after some builtins.
                scope.blur(name);
                environment.push(Assignment { name: name.clone(), value });
            }
        }
        let input = Input { is_download: input.is_download || self.downloads > downloads, ..input.clone() };
        let Some((program, arguments)) = words.split_first() else { return Ok(Flow::plain(scope)) };
        match program.literal().and_then(|name| self.builtin(name, arguments, &scope, &input)) {
            Some(flow) => {
                self.record(&words, environment, &scope, &input, None);
                Ok(flow)
            }
            None => self.program(&words, environment, scope, &input),
        }
    }

    /// The effect of a builtin that changes the shell, if this is a use of one that is understood.
    fn builtin(&mut self, name: &str, arguments: &[Word], scope: &Scope, input: &Input) -> Option<Flow> {
        let mut changed = scope.clone();
        match (name, arguments) {
            ("cd", []) => changed = scope.enter(&Part::Home.into()),
            ("cd" | "pushd", [target])
                if !target.start().starts_with(['-', '+']) && !target.could_vanish() =>
            {
                changed = scope.enter(target)
            }
            ("cd" | "pushd" | "popd", _) => changed = scope.in_unknown_folder(),
            ("export", [_, ..]) => {
                for (name, value) in arguments.iter().map(Word::as_assignment).collect::<Option<Vec<_>>>()? {
                    let is_plain = value.literal().is_some_and(|text| !text.contains('~'));
                    changed.assign(name, if is_plain { value.clone() } else { unknown() });
                    self.trace.exported.push(Assignment { name: name.to_owned(), value });
                }
                return Some(Flow::plain(changed));
            }
            ("read", _) => {
                let names = arguments.iter().skip_while(|word| word.is("-r")).map(Word::literal);
                let names =
                    names.map(|name| name.filter(|it| is_variable_name(it))).collect::<Option<Vec<_>>>()?;
                let line = input.lines.clone().filter(|_| names.len() == 1).unwrap_or_else(unknown);
                let mut at_end = scope.clone();
                for name in &names {
                    changed.assign(name, line.clone());
                    at_end.assign(name, unknown());
                    self.trace.assigned.push((*name).to_owned());
                }
                return (!names.is_empty()).then_some(Flow {
                    on_success: changed,
                    on_failure: at_end,
                    lines: None,
                });
            }
            _ => return None,
        }
        Some(Flow { on_success: changed, on_failure: scope.clone(), lines: None })
    }

    fn program(
        &mut self,
        words: &[Word],
        environment: Vec<Assignment>,
        scope: Scope,
        input: &Input,
    ) -> Checked<Flow> {
        let Some((program, arguments)) = words.split_first() else { return Ok(Flow::plain(scope)) };
        self.spend(WORK_PER_COMMAND + words.iter().map(Word::size).sum::<usize>())?;
        let name = program_name(program.literal().unwrap_or_default());
        let inner = if lists(SHELL_BUILTINS, &name) {
            Err("changes the shell in a way that cannot be followed; use it alone, as in `cd DIR`, \
                `export NAME=value` or `read -r name`"
                .into())
        } else {
            effect::inner(&name, arguments, input.lines.as_ref())
        };
        self.record(words, environment, &scope, input, inner.as_ref().err().cloned());
        if matches!(name.as_str(), "break" | "continue") {
            self.jumps = Some(self.jumps.as_ref().map_or_else(|| scope.clone(), |jumps| jumps.join(&scope)));
        }
        self.downloads += usize::from(lists(DOWNLOADERS, &name));
        // If the policy vouches for what cannot be checked, that may have set any variable.
        let Ok(inner) = inner else { return Ok(Flow::plain(scope.without_variables())) };
        for inner in inner {
            self.wrapped(inner, &scope, input)?;
        }
        let lines =
            output::lines(program.literal().unwrap_or_default(), arguments, input.lines.as_ref(), &scope);
        Ok(Flow { lines, ..Flow::plain(scope) })
    }

    fn wrapped(&mut self, inner: Inner, scope: &Scope, input: &Input) -> Checked {
        if self.wrappers == MAX_WRAPPERS {
            return Err(format!("more than {MAX_WRAPPERS} programs run one another; run the last directly"));
        }
        self.wrappers += 1;
        let (scope, input) = (scope.without_variables(), Input { lines: None, ..input.clone() });
        match inner {
            Inner::Command { environment, words } => self.program(&words, environment, scope, &input)?,
            Inner::Elsewhere(words) => self.program(&words, Vec::new(), scope.in_unknown_folder(), &input)?,
            Inner::Script(script) => {
                self.spend(script.len())?;
                let list =
                    parse::script(&script).map_err(|why| format!("in the script of `sh -c`, {why}"))?;
                self.list(&list, scope, &input)?
            }
        };
        self.wrappers -= 1;
        Ok(())
    }

    fn record(
        &mut self,
        words: &[Word],
        environment: Vec<Assignment>,
        scope: &Scope,
        input: &Input,
        unchecked: Option<String>,
    ) {
        let Some((program, arguments)) = words.split_first() else { return };
        self.trace.runs.push(Run {
            program: program.clone(),
            arguments: arguments.to_vec(),
            environment,
            folders: scope.folders(),
            takes_download: input.is_download,
            unchecked,
        });
    }
}
