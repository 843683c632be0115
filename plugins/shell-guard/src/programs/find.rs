//! `find`, whose tests and actions are not options in the usual form.

use super::options::OPTION;
use super::{Effect, Role, Usage};
use crate::walk::found_by_find;
use crate::word::{Part, Shape, Word, lists};

const WRITERS: &str = "-fprint -fprint0 -fprintf -fls -files0-from -f";

/// The commands of `-exec` are judged on their own, and [`crate::effect`] refuses words that could become one.
pub(super) fn usage(arguments: &[Word]) -> Usage {
    let mut usage = Usage::new(Effect::Reads);
    let is_folder = |word: &&Word| !word.start().starts_with('-') && !word.is("(") && !word.is("!");
    let is_leading = |word: &&Word| {
        word.literal().is_some_and(|it| lists("-H -L -P -E -X -x -s -d --", it) || it.starts_with("-O"))
    };
    for folder in arguments.iter().skip_while(is_leading).take_while(is_folder) {
        usage.add(folder.clone(), Role::Look);
    }
    let first_command =
        arguments.iter().position(|word| word.start().starts_with("-exec")).unwrap_or(usize::MAX);
    for (index, word) in arguments.iter().enumerate() {
        let text = word.literal().unwrap_or_default();
        // A `-f` of the inner command, as in `-exec rm -f`, is not find's.
        usage.require(
            !(lists(WRITERS, text) || text == "-D") || (text.len() == 2 && index > first_command),
            OPTION,
        );
        usage
            .require(word.literal().is_some() || !word.could_start_with("-") || word.has_extension(), OPTION);
    }
    if arguments.iter().any(|word| word.is("-delete")) {
        usage.raise(Effect::Other("deletes files"));
        usage
            .add(found_by_find(arguments).unwrap_or_else(|| Part::Unknown(Shape::Many).into()), Role::Delete);
    }
    usage
}
