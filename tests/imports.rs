//! No sibling modules import each other, directly or through further siblings.
//!
//! A module imports a sibling if it, or a module inside it, has a path that leads into that sibling.
//! So a module and its own children may import each other. A method call has no path, and is not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// A path's segments. A module is known by its path from the crate's root.
type Names = Vec<String>;

#[derive(Default)]
struct Module {
    /// The names of its items, apart from modules and imports.
    items: BTreeSet<String>,
    /// The name that each `use` brings in, which is "*" for a glob, and its path.
    imports: Vec<(String, Names)>,
    /// Every other path in its code.
    paths: BTreeSet<Names>,
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree) {
        let to = |last: &syn::Ident| match last == "self" && !prefix.is_empty() {
            true => prefix.to_vec(),
            false => join(prefix, &last.to_string()),
        };
        match tree {
            UseTree::Path(path) => self.import(&to(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.import(prefix, tree)),
            UseTree::Glob(_) => self.imports.push(("*".to_owned(), prefix.to_vec())),
            UseTree::Rename(it) => self.imports.push((it.rename.to_string(), to(&it.ident))),
            UseTree::Name(it) => {
                let path = to(&it.ident);
                self.imports.push((path[path.len() - 1].clone(), path));
            }
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// A macro's arguments have no syntax, so any names that `::` joins count as a path.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let (mut path, mut colons) = (Names::new(), 0);
        for token in tokens.clone() {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => colons += 1,
                TokenTree::Ident(name) => {
                    if std::mem::take(&mut colons) != 2 {
                        path.clear();
                    }
                    path.push(name.to_string());
                    self.paths.insert(path.clone());
                }
                TokenTree::Group(group) => {
                    path.clear();
                    self.visit_token_stream(&group.stream());
                }
                _ => path.clear(),
            }
        }
    }
}

fn join(path: &[String], name: &str) -> Names {
    [path, &[name.to_owned()]].concat()
}

fn parse(file: &Path) -> Vec<Item> {
    let fail = |error: &dyn std::error::Error| -> ! { panic!("{}: {error}", file.display()) };
    let text = fs::read_to_string(file).unwrap_or_else(|error| fail(&error));
    syn::parse_file(&text).unwrap_or_else(|error| fail(&error)).items
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(it) => Some(&it.ident),
        Item::Enum(it) => Some(&it.ident),
        Item::Fn(it) => Some(&it.sig.ident),
        Item::Macro(it) => it.ident.as_ref(),
        Item::Static(it) => Some(&it.ident),
        Item::Struct(it) => Some(&it.ident),
        Item::Trait(it) => Some(&it.ident),
        Item::Type(it) => Some(&it.ident),
        Item::Union(it) => Some(&it.ident),
        _ => None,
    }
}

/// Where a path leads.
enum Target {
    Module(Names),
    /// To an item of this module.
    ItemOf(Names),
}

/// The lookups under way. Imports may lead in a circle, as a child's `use super::*` does.
type Lookups = Vec<(Names, String)>;

/// A crate's modules, under every `cfg`.
#[derive(Default)]
struct Crate(BTreeMap<Names, Module>);

impl Crate {
    fn add(&mut self, directory: &Path, at: Names, items: Vec<Item>) {
        let mut module = Module::default();
        for item in items {
            let Item::Mod(child) = item else {
                module.items.extend(name_of(&item).map(ToString::to_string));
                module.visit_item(&item);
                continue;
            };
            let name = child.ident.to_string();
            let directory = directory.join(&name);
            let items = match (child.content, directory.with_extension("rs")) {
                (Some((_, items)), _) => items,
                (None, file) if file.exists() => parse(&file),
                (None, _) => parse(&directory.join("mod.rs")),
            };
            self.add(&directory, join(&at, &name), items);
        }
        self.0.insert(at, module);
    }

    /// Where `path`, written in the module `at`, leads. That is nowhere if it leaves the crate, and
    /// may be several places, as a module and a function can share a name.
    fn resolve(&self, at: &[String], path: &[String], lookups: &mut Lookups) -> Vec<Target> {
        let mut targets = vec![Target::Module(at.to_vec())];
        for name in path {
            let step = |target| match (target, name.as_str()) {
                (Target::Module(_), "crate") => vec![Target::Module(Vec::new())],
                (Target::Module(at), "super") => vec![Target::Module(at[..at.len() - 1].to_vec())],
                (Target::Module(at), name) if name != "self" => self.look_up(&at, name, lookups),
                (target, _) => vec![target],
            };
            targets = targets.into_iter().flat_map(step).collect();
        }
        targets
    }

    fn look_up(&self, at: &[String], name: &str, lookups: &mut Lookups) -> Vec<Target> {
        let lookup = (at.to_vec(), name.to_owned());
        let (module, child) = (&self.0[at], join(at, name));
        let mut targets = Vec::new();
        targets.extend(self.0.contains_key(&child).then_some(Target::Module(child)));
        targets.extend(module.items.contains(name).then(|| Target::ItemOf(at.to_vec())));
        if lookups.contains(&lookup) {
            return targets;
        }
        lookups.push(lookup);
        let imports = |name| module.imports.iter().filter(move |it| it.0 == name).map(|it| &it.1);
        targets.extend(imports(name).flat_map(|path| self.resolve(at, path, lookups)));
        if targets.is_empty() && imports(name).next().is_none() {
            for glob in imports("*") {
                for source in self.resolve(at, glob, lookups) {
                    if let Target::Module(source) = source {
                        targets.extend(self.look_up(&source, name, lookups));
                    }
                }
            }
        }
        lookups.pop();
        targets
    }

    /// Each pair of siblings of which the first imports the second, with one place that does.
    fn sibling_imports(&self) -> BTreeMap<(String, String), String> {
        let mut found = BTreeMap::new();
        for (at, module) in &self.0 {
            let imported = module.imports.iter().map(|(_, path)| (path, true));
            for (path, is_import) in imported.chain(module.paths.iter().map(|path| (path, false))) {
                // A path also imports the modules that it only passes through.
                for end in 1..=path.len() {
                    for target in self.resolve(at, &path[..end], &mut Vec::new()) {
                        let to = match target {
                            // A variable may have a module's name.
                            Target::Module(_) if !is_import && end == path.len() => continue,
                            Target::Module(to) | Target::ItemOf(to) => to,
                        };
                        if let Some(fork) = at.iter().zip(&to).position(|(a, b)| a != b) {
                            let pair = (at[..=fork].join("::"), to[..=fork].join("::"));
                            let place = format!("{} has {}", at.join("::"), path.join("::"));
                            found.entry(pair).or_insert(place);
                        }
                    }
                }
            }
        }
        found
    }
}

/// A line for each import between siblings that is part of a cycle, in the crate of `src/lib.rs`.
fn cycles(src: &Path) -> Vec<String> {
    let mut modules = Crate::default();
    modules.add(src, Vec::new(), parse(&src.join("lib.rs")));
    let imports = modules.sibling_imports();
    let leads = |start: &String, end: &String| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(module) = next.pop() {
            if seen.insert(module) {
                next.extend(imports.keys().filter(|(from, _)| from == module).map(|(_, to)| to));
            }
        }
        seen.contains(end)
    };
    let in_cycles = imports.iter().filter(|((from, to), _)| leads(to, from));
    in_cycles.map(|((from, to), place)| format!("{from} -> {to}: {place}")).collect()
}

fn assert_no_cycles(src: &str) {
    let lines = cycles(&Path::new(env!("CARGO_MANIFEST_DIR")).join(src));
    assert!(lines.is_empty(), "these imports in {src} form cycles:\n{}", lines.join("\n"));
}

#[test]
fn no_siblings_in_the_crate_import_each_other() {
    assert_no_cycles("src");
}

#[test]
fn no_siblings_in_the_datafusion_adapter_import_each_other() {
    assert_no_cycles("adapters/datafusion/src");
}

fn cycles_in(lib: &str) -> Vec<String> {
    let src = tempfile::tempdir().unwrap();
    fs::write(src.path().join("lib.rs"), lib).unwrap();
    cycles(src.path())
}

#[test]
fn a_cycle_is_found_however_its_import_is_written() {
    for a in [
        "use super::b::B;",
        "use crate::{b::{self}};",
        "use super::b::*;",
        "use crate::Renamed;",
        "use crate::B;",
        "use super::*; type A = B;",
        "use crate as root; type A = root::b::B;",
        "fn a() { use super::b::B; }",
        "fn a() { super::b::B::new(); }",
        "fn a() -> Vec<crate::B> {}",
        "fn a() { assert!(f(crate::b::B)); }",
        "mod inner { use super::super::b::B; }",
    ] {
        let b = "mod b { use crate::a; pub struct B; } use b::*; use b::B as Renamed;";
        assert_eq!(cycles_in(&format!("mod a {{ {a} }} {b}")).len(), 2, "{a}");
    }
}

#[test]
fn a_long_cycle_is_reported_without_the_imports_that_only_lead_to_it() {
    let lib = "mod a { use crate::b; } mod b { use crate::c; } mod c { use crate::a; }
               mod d { use crate::a; }";
    let expected = ["a -> b: a has crate::b", "b -> c: b has crate::c", "c -> a: c has crate::a"];
    assert_eq!(cycles_in(lib), expected);
}

#[test]
fn a_parents_own_items_and_a_namesake_are_no_import_of_a_sibling() {
    for a in [
        "use super::Parent;",
        "use super::*; fn a(b: Parent) { drop(b) }",
        "use super::*; use other::B; type A = B;",
    ] {
        let b = "mod b { use crate::a; pub struct B; } use b::B; struct Parent(B, a::A);";
        assert_eq!(cycles_in(&format!("mod a {{ {a} }} {b}")), [""; 0], "{a}");
    }
}
