//! Gathers every objection to a call, and makes a verdict of the gravest.

use std::rc::Rc;

use callgate_sdk::{Otherwise, Verdict, json};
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
    let mut review = Review { settings, paths: Paths::new(settings), gravest: None, is_known: true };
    invocations.iter().for_each(|invocation| review.invocation(invocation));
    review.paths.judge(files).into_iter().for_each(|objection| review.note(Err(objection)));
    review.search_text(invocations, settings.knows_folder(files));
    let Some(Objection { kind, reason }) = review.gravest else { return Verdict::allow() };
    match invocations.iter().find_map(|it| danger::find(&it.script, &it.folder, files.folders())) {
        None if kind <= Kind::HoldsProtected => Verdict::deny(reason),
        None => settings.otherwise.verdict(reason),
        // `rm -rf ~` takes Callgate's files with it, but a person should see it for what it is.
        Some(danger) => {
            let otherwise = if kind == Kind::Protected { Otherwise::Deny } else { settings.otherwise };
            // That reason says that the folder cannot be deleted, which is untrue once a person may approve it.
            let reason =
                if kind == Kind::HoldsProtected { "Callgate's own files are in it" } else { &reason };
            otherwise
                .verdict(format!("the command would {danger}; {reason}"))
                .with_meta(json!({"dangerous": true}))
        }
    }
}

struct Review<'a> {
    settings: &'a Settings,
    paths: Paths<'a>,
    gravest: Option<Objection>,
    /// Whether every program is one whose use of files is known.
    is_known: bool,
}

impl Review<'_> {
    fn invocation(&mut self, invocation: &Invocation) {
        let Invocation { script, folder, environment, paths, doubt } = invocation;
        self.file(folder.clone(), Role::Enter, &Rc::new(vec![Word::default()]));
        let folders = Rc::new(vec![folder.clone()]);
        paths.iter().for_each(|path| self.file(path.clone(), Role::Mention, &folders));
        environment.iter().for_each(|it| self.note(permission::check_exported(it, self.settings)));
        doubt.iter().for_each(|reason| self.note(Err(Objection::new(Kind::Program, reason))));
        match walk::trace(script, folder) {
            Ok(trace) => self.trace(&trace),
            Err(reason) => self.note(Err(Objection::new(Kind::Program, reason))),
        }
    }

    /// Looks for Callgate and its files anywhere in the text, unless the path rules have seen every file.
    fn search_text(&mut self, invocations: &[Invocation], knows_folder: bool) {
        let is_settled =
            self.gravest.is_none() && self.is_known && knows_folder && !self.settings.protects_by_name;
        if let Some(protected) = self.settings.protect.as_ref().filter(|_| !is_settled) {
            let may_change = self.paths.changes_by_glob() && !knows_folder;
            let result = invocations.iter().try_for_each(|it| protected.check(&it.script, may_change));
            self.note(result.map_err(|reason| Objection::new(Kind::Protected, reason)));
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
