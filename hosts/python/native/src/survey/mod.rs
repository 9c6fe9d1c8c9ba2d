//! Finds a module's functions, without importing it.
//!
//! No Python code runs for this. It would run on a thread of ours, where a collection could then call the
//! program's finalizers, and some of those, such as Tk's, abort on any thread but their own. So what the
//! interpreter knows is copied under its lock, and files are read afterwards, without it.

mod loaded;
mod source;

use crate::functions::Sort;
use crate::python::{Budget, Gil, Object, Set};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, iter};
use tracetap_host::isolated;

pub use loaded::{find as find_loaded, functions as loaded_functions, modules as loaded_modules};

/// A function's name and qualified name, and its sort.
pub type Names = ([String; 2], Sort);
pub type Functions = BTreeSet<Names>;
/// A function and its module.
pub type Found = (String, Names);

/// What the interpreter knows of a module, which may not be loaded.
pub struct Module {
    name: String,
    loaded: Option<Functions>,
    file: Option<PathBuf>,
    /// The `__path__` of its package, if that is loaded.
    package_path: Vec<PathBuf>,
    /// `sys.path`.
    roots: Vec<PathBuf>,
    /// The modules that are loaded, and those of the standard library.
    known: Vec<String>,
    is_standard: bool,
    /// The standard library has a module in C for it, as `_sqlite3` is for `sqlite3`.
    has_part_in_c: bool,
    script: Option<PathBuf>,
    is_run_by_m: bool,
}

fn path(object: Object) -> Option<PathBuf> {
    object.as_text().map(|text| text.to_path())
}

fn of_sys<'g>(gil: Gil<'g>, name: &[u8]) -> Option<Object<'g>> {
    Object::module(gil, b"sys")?.attribute(name)
}

fn of_module<'g>(gil: Gil<'g>, module: &str, name: &[u8]) -> Option<Object<'g>> {
    Object::module(gil, module.as_bytes())?.namespace()?.get(name, &Budget::new())
}

fn standard_modules(gil: Gil) -> Vec<String> {
    let Some(names) = of_sys(gil, b"stdlib_module_names").and_then(Set::of) else { return Vec::new() };
    let (mut position, budget) = (0, Budget::new());
    iter::from_fn(|| names.next(&mut position, &budget)).filter_map(Object::to_name).collect()
}

impl Module {
    pub fn look_up(gil: Gil, name: &str) -> Self {
        let package = name.rsplit_once('.').map_or("", |(package, _)| package);
        let paths = |all: Option<Object>| all.into_iter().flat_map(Object::items).filter_map(path).collect();
        let file = |module| of_module(gil, module, b"__file__").and_then(path);
        let command =
            of_sys(gil, b"orig_argv").into_iter().flat_map(Object::items).filter_map(Object::to_name);
        let standard = standard_modules(gil);
        Self {
            name: name.into(),
            loaded: loaded_functions(gil, name),
            file: file(name),
            package_path: paths(of_module(gil, package, b"__path__")),
            roots: paths(of_sys(gil, b"path")),
            is_standard: standard.iter().any(|known| known == name),
            has_part_in_c: standard.iter().any(|known| known.strip_prefix('_') == Some(name)),
            known: [loaded_modules(gil), standard].concat(),
            script: file("__main__").or_else(|| path(of_sys(gil, b"argv")?.item(0)?)),
            is_run_by_m: command.collect::<Vec<_>>().windows(2).any(|pair| pair == ["-m", name]),
        }
    }

    /// Its package's name with the dot after it, and the rest.
    fn parts(&self) -> (&str, &str) {
        self.name.split_at(self.name.rfind('.').map_or(0, |dot| dot + 1))
    }

    /// Where the modules of its package may be. At start-up the script's folder is not yet on the path.
    fn folders(&self) -> Vec<PathBuf> {
        if !self.package_path.is_empty() {
            return self.package_path.clone();
        }
        let script = self.script.as_ref().and_then(|script| script.canonicalize().ok());
        let roots = script.as_deref().and_then(Path::parent).into_iter().chain([Path::new("")]);
        let within = |root| Path::new(".").join(root).join(self.parts().0.replace('.', "/"));
        roots.chain(self.roots.iter().map(PathBuf::as_path)).map(within).collect()
    }

    fn source(&self) -> Option<PathBuf> {
        let within = |folder: PathBuf| {
            ["/__init__.py", ".py"].map(|end| folder.join(format!("{}{end}", self.parts().1)))
        };
        match &self.file {
            _ if self.name == "__main__" => self.script.clone(),
            Some(file) => {
                Some(file.clone()).filter(|file| file.extension().is_some_and(|ending| ending == "py"))
            }
            None => self.folders().into_iter().flat_map(within).find(|path| path.is_file()),
        }
        .filter(|path| path.is_file())
    }

    /// Those that are loaded, and those of its file. `None` if there is no such module.
    pub fn functions(&self) -> Option<Functions> {
        let written = self.source().map(|path| source::functions(&path));
        let exists = written.is_some() || self.loaded.is_some() || self.is_standard;
        exists.then(|| written.into_iter().chain(self.loaded.clone()).flatten().collect())
    }

    pub fn is_loaded(&self) -> bool {
        self.loaded.is_some()
    }

    /// Whether it may turn out to have functions in C that are not in its source.
    pub fn may_be_in_c(&self) -> bool {
        self.source().is_none() || self.has_part_in_c && !self.is_loaded()
    }

    /// The module and the name from which its source imports a name.
    pub fn import_of(&self, name: &str) -> Option<(String, String)> {
        let source = self.source()?;
        let (from, original) = source::import_of(&source, name)?;
        let rest = from.trim_start_matches('.');
        if rest.len() == from.len() {
            return Some((from, original));
        }
        let parts: Vec<_> = self.name.split('.').collect();
        let kept = (parts.len() + usize::from(source.ends_with("__init__.py")))
            .checked_sub(from.len() - rest.len())?;
        let module: Vec<_> =
            parts[..kept].iter().copied().chain(Some(rest).filter(|rest| !rest.is_empty())).collect();
        Some((module.join("."), original))
    }

    /// Whether it is the program's script, which has not been imported under that name too.
    pub fn runs_as_main(&self) -> bool {
        let source = self.source().filter(|path| self.loaded.is_none() && !path.ends_with("__init__.py"));
        source.is_some_and(|source| match self.script.as_ref().filter(|script| script.is_file()) {
            Some(script) => script.canonicalize().ok() == source.canonicalize().ok(),
            None => self.is_run_by_m,
        })
    }

    /// The modules that its name may be a typo for. One that is there, and has no source to read, is no typo.
    pub fn neighbours(&self) -> Vec<String> {
        let package = self.parts().0;
        let entries = || self.folders().into_iter().flat_map(fs::read_dir).flatten().map_while(Result::ok);
        let files =
            isolated(|| Ok(entries().filter_map(|entry| entry.file_name().into_string().ok()).collect()));
        let beside = files.unwrap_or_else(|_| Vec::new()).into_iter().filter_map(|file| {
            let stem = file.strip_suffix(".py").unwrap_or(&file);
            (!stem.contains('.')).then(|| format!("{package}{stem}"))
        });
        let names: Vec<_> = self.known.iter().cloned().chain(beside).collect();
        if names.contains(&self.name) { Vec::new() } else { names }
    }
}
