//! Lists the names that one Rust file defines, imports and uses, for the check in `cycles`.

use std::collections::{BTreeMap, BTreeSet};

use syn::buffer::{Cursor, TokenBuffer};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemImpl, ItemMod, ItemUse, Macro, Meta, Type, UseTree, Visibility};

/// A path, such as `["crate", "a", "B"]`.
pub(super) type Segments = Vec<String>;

/// An inline module counts as part of its file. Items under `#[cfg(test)]` are left out.
#[derive(Default)]
pub(super) struct SourceFile {
    /// The file's path below `src`, with forward slashes.
    pub(super) name: String,
    /// The path of its module, which is empty for `lib.rs`.
    pub(super) module: Segments,
    pub(super) defined: BTreeSet<String>,
    /// The source of each name that a `use` or `pub use` brings in.
    pub(super) imports: BTreeMap<String, Segments>,
    /// The source of each `use x::*`.
    pub(super) globs: Vec<Segments>,
    /// Every path in code, and in a private `use`.
    pub(super) paths: Vec<Segments>,
    /// The type of each `impl` that is not of a trait.
    pub(super) inherent_impls: Vec<Segments>,
    /// How many inline modules enclose the item that is being visited.
    inline_depth: usize,
}

impl SourceFile {
    pub(super) fn parse(name: &str, text: &str) -> Self {
        let mut module: Segments = name.trim_end_matches(".rs").split('/').map(String::from).collect();
        if name == "lib.rs" || name.ends_with("/mod.rs") {
            module.pop();
        }
        let mut file = Self { name: name.into(), module, ..Self::default() };
        file.visit_file(&syn::parse_file(text).unwrap_or_else(|error| panic!("{name}: {error}")));
        file
    }

    /// Rewrites a path in an inline module so that it means the same at the top of the file.
    fn relative_to_file(&self, mut path: Segments) -> Segments {
        for segment in path.iter_mut().take(self.inline_depth) {
            if segment.as_str() == "super" {
                *segment = "self".into();
            }
        }
        path
    }

    fn add_use(&mut self, tree: &UseTree, mut path: Segments, is_private: bool) {
        let name = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path, is_private);
            }
            UseTree::Group(group) => {
                for item in &group.items {
                    self.add_use(item, path.clone(), is_private);
                }
                return;
            }
            UseTree::Name(leaf) if leaf.ident == "self" => path.last().cloned(),
            UseTree::Name(leaf) => {
                path.push(leaf.ident.to_string());
                path.last().cloned()
            }
            UseTree::Rename(leaf) => {
                path.push(leaf.ident.to_string());
                Some(leaf.rename.to_string())
            }
            UseTree::Glob(_) => None,
        };
        let path = self.relative_to_file(path);
        if is_private {
            self.paths.push(path.clone());
        }
        if let Some(name) = name {
            self.imports.entry(name).or_insert(path);
        } else {
            self.globs.push(path);
        }
    }

    fn add_path_in_code(&mut self, path: Segments) {
        // A lone name is a local variable unless it was imported, even if a child module has the same name.
        if path.len() > 1 || path.iter().any(|name| self.imports.contains_key(name)) {
            let path = self.relative_to_file(path);
            self.paths.push(path);
        }
    }

    /// Finds paths among a macro's arguments, which `syn` leaves unparsed.
    fn add_paths_in_tokens(&mut self, mut cursor: Cursor<'_>) {
        while let Some((_, next)) = cursor.token_tree() {
            if let Some((inside, ..)) = cursor.any_group() {
                self.add_paths_in_tokens(inside);
            }
            let first = cursor.ident();
            cursor = next;
            let Some((first, _)) = first else { continue };
            let mut path = vec![first.to_string()];
            while let Some((segment, next)) = skip_colon(cursor).and_then(skip_colon).and_then(Cursor::ident)
            {
                path.push(segment.to_string());
                cursor = next;
            }
            self.add_path_in_code(path);
        }
    }
}

impl<'ast> Visit<'ast> for SourceFile {
    fn visit_item(&mut self, item: &'ast Item) {
        let (attributes, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Impl(it) => (&it.attrs, None),
            Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
            Item::Mod(it) => (&it.attrs, it.content.is_some().then_some(&it.ident)),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Use(it) => (&it.attrs, None),
            _ => return,
        };
        if !attributes.iter().any(is_cfg_test) {
            self.defined.extend(name.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, item: &'ast ItemMod) {
        self.inline_depth += 1;
        visit::visit_item_mod(self, item);
        self.inline_depth -= 1;
    }

    fn visit_item_use(&mut self, item: &'ast ItemUse) {
        if item.leading_colon.is_none() {
            self.add_use(&item.tree, Vec::new(), matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_item_impl(&mut self, item: &'ast ItemImpl) {
        if let (None, Type::Path(own_type)) = (&item.trait_, &*item.self_ty) {
            let path = self.relative_to_file(segments(&own_type.path));
            self.inherent_impls.push(path);
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        if path.leading_colon.is_none() {
            self.add_path_in_code(segments(path));
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &'ast Macro) {
        let tokens = TokenBuffer::new2(call.tokens.clone());
        self.add_paths_in_tokens(tokens.begin());
        visit::visit_macro(self, call);
    }

    /// The path in `pub(in crate::a)` is not a dependency.
    fn visit_visibility(&mut self, _: &'ast Visibility) {}
}

fn segments(path: &syn::Path) -> Segments {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    matches!(&attribute.meta, Meta::List(list) if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

fn skip_colon(cursor: Cursor<'_>) -> Option<Cursor<'_>> {
    let (mark, rest) = cursor.punct()?;
    (mark.as_char() == ':').then_some(rest)
}
