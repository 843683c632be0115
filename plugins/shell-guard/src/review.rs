//! Gathers every objection to a call, and makes a verdict of the gravest.

use std::rc::Rc;

use callgate_sdk::{Verdict, json};
use path_rules::Files;

use crate::files::Paths;
use crate::invocation::Invocation;
use crate::objection::{Kind, Objection};
use crate::programs::{self, Effect, Role};
use crate::settings::Settings;
use crate::walk::{self, File, Folders, Run, Trace};
use crate::word::Word;
use crate::{danger, permission, spelling};

pub(crate) fn verdict(invocations: &[Invocation], settings: &Settings, files: &impl Files) -> Verdict {
    let mut review = Review {
        settings,
        paths: Paths::new(settings),
        gravest: None,
        danger: None,
        named: None,
        is_known: true,
    };
    invocations.iter().for_each(|invocation| review.invocation(invocation, files));
    review.paths.judge(files).into_iter().for_each(|objection| review.note(Err(objection)));
    // The text is searched for Callgate's files unless the path rules have seen every file that is used.
    let is_settled = review.gravest.is_none()
        && review.is_known
        && settings.knows_folder(files)
        && !settings.protects_by_name;
    if let Some(reason) = review.named.take().filter(|_| !is_settled) {
        review.note(Err(Objection::new(Kind::Protected, reason)));
    }
    match (review.gravest, review.danger) {
        (None, _) => Verdict::allow(),
        (Some(Objection { kind: Kind::Protected | Kind::HoldsProtected, reason }), None) => {
            Verdict::deny(reason)
        }
        (Some(Objection { reason, .. }), None) => settings.otherwise.verdict(reason),
        (Some(Objection { kind, reason }), Some(danger)) => {
            let reason = format!("the command would {danger}; {reason}");
            let verdict = if kind == Kind::Protected {
                Verdict::deny(reason)
            } else {
                settings.otherwise.verdict(reason)
            };
            verdict.with_meta(json!({"dangerous": true}))
        }
    }
}

struct Review<'a> {
    settings: &'a Settings,
    paths: Paths<'a>,
    gravest: Option<Objection>,
    /// What the call would destroy or run, if it is plainly catastrophic.
    danger: Option<&'static str>,
    /// Why the text seems to name Callgate or its files.
    named: Option<String>,
    /// Whether every program is one whose use of files is known.
    is_known: bool,
}

impl Review<'_> {
    fn invocation(&mut self, invocation: &Invocation, files: &impl Files) {
        let Invocation { script, folder, environment, paths, doubt } = invocation;
        let start = Rc::new(vec![Word::default()]);
        self.file(folder.clone(), Role::Enter, &start);
        paths.iter().for_each(|path| self.file(path.clone(), Role::Mention, &Rc::new(vec![folder.clone()])));
        environment.iter().for_each(|it| self.note(permission::check_exported(it, self.settings)));
        doubt.iter().for_each(|reason| self.note(Err(Objection::new(Kind::Program, reason))));

        let trace = walk::trace(script, folder);
        match &trace {
            Ok(trace) => self.trace(trace),
            Err(reason) => self.note(Err(Objection::new(Kind::Program, reason))),
        }
        let trace = trace.ok();
        self.danger = self.danger.or_else(|| danger::find(script, trace.as_ref(), files.folders()));
        if let Some(protected) = self.settings.protect.as_ref().filter(|_| self.named.is_none()) {
            let may_change =
                trace.is_none() || (self.paths.changes_by_glob() && !self.settings.knows_folder(files));
            self.named = protected.check(script, &trace.unwrap_or_default().runs, may_change).err();
        }
    }

    fn trace(&mut self, trace: &Trace) {
        trace.runs.iter().for_each(|run| self.run(run));
        for file in &trace.redirects {
            let result = self.paths.add_redirect(file);
            self.note(result);
        }
        let settings = self.settings;
        trace.assigned.iter().for_each(|name| self.note(permission::check_assigned(name, settings)));
        trace.exported.iter().for_each(|it| self.note(permission::check_exported(it, settings)));
        trace.inherited.iter().for_each(|name| self.note(permission::check_inherited(name, settings)));
    }

    fn run(&mut self, run: &Run) {
        let usage = programs::usage(&run.name(), &run.arguments);
        self.note(permission::check_run(run, &usage.effect, self.settings));
        self.is_known &= !matches!(usage.effect, Effect::Other(_)) && run.unchecked.is_none();
        let mut folders = Rc::clone(&run.folders);
        for step in &usage.folders {
            folders = Rc::new(folders.iter().map(|folder| spelling::join(folder, step)).collect());
        }
        usage.files.into_iter().for_each(|(word, role)| self.file(word, role, &folders));
    }

    fn file(&mut self, word: Word, role: Role, folders: &Folders) {
        let result = self.paths.add(&File { word, role, folders: Rc::clone(folders) });
        self.note(result);
    }

    fn note(&mut self, result: Result<(), Objection>) {
        if let Err(objection) = result
            && self.gravest.as_ref().is_none_or(|gravest| objection.kind < gravest.kind)
        {
            self.gravest = Some(objection);
        }
    }
}
