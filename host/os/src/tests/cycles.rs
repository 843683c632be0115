//! Checks that the modules of the gate and the proxy import one way.
//!
//! Each source file outside the tests is a node. A `use` or a path in code is an edge to the file that defines the
//! item, however it was re-exported. `mod x;` and `pub use` are not edges, so a `mod.rs` that only declares and
//! re-exports is never part of a cycle. Items that a macro defines are not seen.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use super::source_file::{Segments, SourceFile};

#[test]
fn the_gate_imports_one_way() {
    assert_imports_one_way("gate");
}

#[test]
fn the_proxy_imports_one_way() {
    assert_imports_one_way("proxy");
}

fn assert_imports_one_way(name: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(name).join("src");
    let tree = ModuleTree::new(read_sources(&folder, ""));
    assert!(!tree.edges().is_empty(), "found no imports in host/{name}");
    let problems = tree.problems();
    assert!(problems.is_empty(), "in host/{name}/src:\n{}", problems.join("\n"));
}

/// Parses the Rust files in a folder and below it, except for tests. Their names start with `prefix`.
fn read_sources(folder: &Path, prefix: &str) -> Vec<SourceFile> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
        if path.is_dir() && name != "tests" {
            files.extend(read_sources(&path, &format!("{prefix}{name}/")));
        } else if name.ends_with(".rs") && name != "tests.rs" {
            files.push(SourceFile::parse(&format!("{prefix}{name}"), &fs::read_to_string(path).unwrap()));
        }
    }
    files
}

/// A crate's files, by the path of the module that each holds.
struct ModuleTree(BTreeMap<Segments, SourceFile>);

/// Each node, with the nodes that it imports.
type Graph = BTreeMap<String, BTreeSet<String>>;

impl ModuleTree {
    fn new(files: Vec<SourceFile>) -> Self {
        Self(files.into_iter().map(|file| (file.module.clone(), file)).collect())
    }

    /// Describes each cycle, and each inherent `impl` that is not in its type's file.
    fn problems(&self) -> Vec<String> {
        let (mut files, mut siblings) = (Graph::new(), Graph::new());
        for (from, to) in self.edges() {
            files.entry(from.name.clone()).or_default().insert(to.name.clone());
            let depth = from.module.iter().zip(&to.module).take_while(|(a, b)| a == b).count();
            siblings.entry(self.collapse(from, depth)).or_default().insert(self.collapse(to, depth));
        }
        let mut problems = Vec::new();
        for cycle in cycles(&files) {
            problems.push(format!("files import each other: {}", cycle.join(" -> ")));
        }
        for cycle in cycles(&siblings) {
            if cycle.iter().any(|node| node.ends_with('/')) {
                problems.push(format!("directories import each other: {}", cycle.join(" -> ")));
            }
        }
        for file in self.0.values() {
            for path in &file.inherent_impls {
                if let Some(owner) = self.other_file(file, path) {
                    problems.push(format!(
                        "move `impl {}` from {} to {}",
                        path.join("::"),
                        file.name,
                        owner.name
                    ));
                }
            }
        }
        problems
    }

    fn edges(&self) -> Vec<(&SourceFile, &SourceFile)> {
        let mut edges = Vec::new();
        for file in self.0.values() {
            edges.extend(
                file.paths.iter().filter_map(|path| self.other_file(file, path)).map(|to| (file, to)),
            );
        }
        edges
    }

    /// Names the node that stands for `file` among the entries of its ancestor module at `depth`. That is the
    /// subdirectory that holds the file, or else the file itself.
    fn collapse(&self, file: &SourceFile, depth: usize) -> String {
        let is_directory = |entry: &[String]| {
            self.0.keys().any(|module| module.len() > entry.len() && module.starts_with(entry))
        };
        match file.module.get(..=depth) {
            Some(entry) if is_directory(entry) => format!("{}/", entry.join("/")),
            _ => file.name.clone(),
        }
    }

    /// Returns the file that defines what `path` means in `file`, if that is another file of this crate.
    fn other_file(&self, file: &SourceFile, path: &[String]) -> Option<&SourceFile> {
        self.resolve(&file.module, path, &[]).filter(|found| found.name != file.name)
    }

    /// `pending` lists the names whose imports are being followed, so that an import cannot resolve to itself.
    fn resolve(&self, module: &[String], path: &[String], pending: &[Segments]) -> Option<&SourceFile> {
        let file = self.0.get(module)?;
        let Some((name, rest)) = path.split_first() else { return Some(file) };
        match name.as_str() {
            "crate" => return self.resolve(&[], rest, pending),
            "self" => return self.resolve(module, rest, pending),
            "super" => return self.resolve(module.split_last()?.1, rest, pending),
            _ => {}
        }
        let child = [module, std::slice::from_ref(name)].concat();
        // A function may have the name of a module, as after `pub use self::parse::parse`.
        let is_item = file.defined.contains(name) || file.imports.contains_key(name);
        if self.0.contains_key(&child) && !(rest.is_empty() && is_item) {
            return self.resolve(&child, rest, pending);
        }
        if file.defined.contains(name) {
            return Some(file);
        }
        if pending.contains(&child) {
            return None;
        }
        let mut pending = pending.to_vec();
        pending.push(child);
        match file.imports.get(name) {
            Some(source) => self.resolve(module, &[source.as_slice(), rest].concat(), &pending),
            None => file
                .globs
                .iter()
                .find_map(|source| self.resolve(module, &[source.as_slice(), path].concat(), &pending)),
        }
    }
}

/// Returns at least one cycle from each group of nodes that can reach each other. Its first node is also its last.
fn cycles(graph: &Graph) -> Vec<Vec<&str>> {
    let shortest = graph.keys().filter_map(|start| shortest_cycle(graph, start));
    // A cycle is found from each of its nodes, and is kept only where it starts at the least of them.
    shortest.filter(|cycle| cycle.first() == cycle.iter().min()).collect()
}

fn shortest_cycle<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut seen, mut routes) = (BTreeSet::new(), VecDeque::from([(start, vec![start])]));
    while let Some((node, route)) = routes.pop_front() {
        for next in graph.get(node).into_iter().flatten().map(String::as_str) {
            let mut longer = route.clone();
            longer.push(next);
            if next == start {
                return Some(longer);
            }
            if seen.insert(next) {
                routes.push_back((next, longer));
            }
        }
    }
    None
}

fn problems_in(files: &[(&str, &str)]) -> Vec<String> {
    ModuleTree::new(files.iter().map(|(name, text)| SourceFile::parse(name, text)).collect()).problems()
}

#[test]
fn a_cycle_is_found_however_its_import_is_written() {
    for import in [
        "use crate::a::A;",
        "use super::{a::{self}};",
        "use crate::a::*;",
        "use crate::Exported as Local;",
        "use crate::A;",
        "fn f() { super::a::A::new(); }",
        "fn f() { assert!(matches!(1, crate::a::A)); }",
        "mod inline { use super::super::a::A; }",
    ] {
        let problems = problems_in(&[
            ("lib.rs", "mod a; mod b; mod c; pub use a::A as Exported; pub use a::*;"),
            ("a.rs", "use crate::b::B; pub struct A;"),
            ("b.rs", "use crate::c::C; pub struct B;"),
            ("c.rs", format!("pub struct C; {import}").as_str()),
        ]);
        assert_eq!(problems, ["files import each other: a.rs -> b.rs -> c.rs -> a.rs"], "{import}");
    }
}

#[test]
fn a_cycle_between_a_parent_and_its_child_is_found() {
    for parent in ["fn f() { child::run() }", "use self::child::run;", "pub use child::run; fn f() { run() }"]
    {
        let problems = problems_in(&[
            ("lib.rs", "mod a;"),
            ("a/mod.rs", format!("mod child; struct Parent; {parent}").as_str()),
            ("a/child.rs", "use super::Parent; pub fn run() {}"),
        ]);
        assert_eq!(problems, ["files import each other: a/child.rs -> a/mod.rs -> a/child.rs"], "{parent}");
    }
}

#[test]
fn a_cycle_between_directories_is_found_though_no_files_form_one() {
    let problems = problems_in(&[
        ("lib.rs", "mod top;"),
        ("top/mod.rs", "mod a; mod b;"),
        ("top/a/mod.rs", "mod high; pub mod low;"),
        ("top/a/high.rs", "use crate::top::b::B;"),
        ("top/a/low.rs", "pub struct Low;"),
        ("top/b/mod.rs", "mod middle; pub use self::middle::B;"),
        ("top/b/middle.rs", "pub struct B(crate::top::a::low::Low);"),
    ]);
    assert_eq!(problems, ["directories import each other: top/a/ -> top/b/ -> top/a/"]);
}

#[test]
fn an_inherent_impl_outside_the_file_of_its_type_is_found() {
    let problems = problems_in(&[
        ("lib.rs", "mod a; mod b; pub use a::A;"),
        ("a.rs", "pub struct A<T>(T); impl<T> A<T> {}"),
        ("b.rs", "use crate::A; impl<T> A<T> {} impl<T> Drop for A<T> { fn drop(&mut self) {} }"),
    ]);
    assert_eq!(problems, ["move `impl A` from b.rs to a.rs"]);
}

#[test]
fn declarations_exports_visibility_variables_and_tests_are_not_imports() {
    let parent = "
        mod child;
        mod private;
        use self::private::Private;
        pub(crate) use self::child::Child;
        use std::io::prelude::*;
        struct Parent;
        fn f(child: u8) -> u8 { child }
        #[cfg(test)]
        mod tests { use super::child::Child; }";
    let problems = problems_in(&[
        ("lib.rs", "mod a;"),
        ("a/mod.rs", parent),
        ("a/child.rs", "use super::Parent; pub struct Child;"),
        ("a/private.rs", "pub(in crate::a) struct Private;"),
    ]);
    assert!(problems.is_empty(), "{problems:?}");
}
