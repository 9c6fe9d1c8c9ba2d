//! Finds and loads backends.
//!
//! A file is checked before any of its code runs, and then [loaded](library) once for each content. So a rebuilt
//! plugin is new code, and a repeated attach leaks nothing. Nothing is ever unloaded.

use super::monitor::in_backend;
use super::monitor::watched;
use crate::model::error::Error;
use crate::model::error::Result;
use crate::model::error::refuse;
use crate::model::options::Options;
use crate::model::text::suggestion;
use crate::sys::PerProcess;
use crate::sys::c::copy_sized;
use crate::sys::c::ended;
use crate::sys::c::string;
use crate::sys::isolated;
use crate::sys::library;
use crate::sys::library::ENTRY;
use crate::sys::lock;
use object::Object;
use object::ObjectKind;
use object::ObjectSegment;
use object::ObjectSymbol;
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::fs;
use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::OnceLock;
use tracetap_abi::raw::TT_ABI_VERSION;
use tracetap_abi::raw::tt_backend;
use tracetap_abi::raw::tt_option;
use tracetap_abi::raw::tt_presenter;
use tracetap_abi::raw::{tt_setup, tt_status};
use xxhash_rust::xxh3::xxh3_128;

const MAX_SIZE: u64 = 512 << 20;
/// A backend called `NAME` is in a file `PREFIX NAME .so`.
const PREFIXES: [&str; 3] = ["libtracetap_", "lib", ""];

type Loaded = Arc<OnceLock<Result<&'static Backend>>>;
static LOADED: PerProcess<Mutex<BTreeMap<u128, Loaded>>> = PerProcess::new();

/// The folder of the stock backends, if they were installed with the host's own library.
pub(crate) static INSTALLED_FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// A backend's file, as it goes to a target that may not see the client's disk.
pub struct BackendFile {
    /// What the pipeline calls it.
    pub word: String,
    /// Of its contents.
    pub hash: u128,
    /// Its contents.
    pub image: Vec<u8>,
}

impl BackendFile {
    /// Loads it, to see whether it shows its own results.
    pub fn has_presenter(&self) -> Result<bool> {
        Ok(Backend::load(&self.word, &self.image)?.presenter.is_some())
    }

    pub fn read(word: String, directory: &Path, search: &[PathBuf]) -> Result<Self> {
        let path = if word.contains('/') { directory.join(&word) } else { locate(&word, directory, search)? };
        let image = read(&path).map_err(|why| cannot_load(&word, why))?;
        Ok(Self { word, hash: xxh3_128(&image), image })
    }
}

pub type Reconfigure = unsafe extern "C" fn(*mut c_void, *mut tt_setup) -> tt_status;

/// A loaded backend.
pub struct Backend {
    pub name: String,
    pub about: String,
    pub options: Vec<BackendOption>,
    /// Our own copy, with NULL for whatever the backend's is too short to hold.
    pub table: tt_backend,
    pub presenter: Option<tt_presenter>,
    pub reconfigure: Option<Reconfigure>,
}

/// An option that a backend takes.
pub struct BackendOption {
    pub name: String,
    pub about: String,
    pub repeatable: bool,
}

// SAFETY: the table's pointers lead to a library that is never unloaded, and are only read.
unsafe impl Send for Backend {}
// SAFETY: as above.
unsafe impl Sync for Backend {}

impl Backend {
    /// Loads the backend that a pipeline names, by its path or from the `search` folders.
    pub fn find(word: &str, directory: &Path, search: &[PathBuf]) -> Result<&'static Self> {
        Self::load(word, &BackendFile::read(word.into(), directory, search)?.image)
    }

    /// Each that a pipeline can name, by that name and with its file. Other libraries are passed over.
    pub fn all(search: &[PathBuf]) -> Vec<(String, PathBuf, Result<&'static Self>)> {
        let load = |name: String| {
            let path = locate(&name, Path::new(""), search).ok()?;
            let image = read(&path).ok()?;
            let backend =
                exports_entry(&object::File::parse(&*image).ok()?).then(|| Self::load(&name, &image))?;
            Some((name, path, backend))
        };
        names(Path::new(""), search).into_iter().filter_map(load).collect()
    }

    /// Has `word`, in a pipeline that is given these options, stand for a table of this program's own.
    ///
    /// # Safety
    /// It must be such as a backend's entry returns, but need not outlive the call.
    pub unsafe fn build_in(word: &str, table: *const tt_backend, options: &mut Options) -> Result {
        let hash = xxh3_128(word.as_bytes());
        // SAFETY: the caller's promise.
        loaded(hash).get_or_init(|| unsafe { adopt(table) }).clone()?;
        options.shipped.push((word.into(), hash));
        Ok(())
    }

    /// The backend that a client has sent for this word, if it has sent one.
    pub fn sent(word: &str, shipped: &[(String, u128)]) -> Option<&'static Self> {
        let (_, hash) = shipped.iter().find(|(its_word, _)| its_word == word)?;
        loaded(*hash).get()?.clone().ok()
    }

    pub fn load(word: &str, image: &[u8]) -> Result<&'static Self> {
        load(word, image).map_err(|why| cannot_load(word, why))
    }

    /// The content hashes of those that are ready for use.
    pub fn hashes() -> Vec<u128> {
        lock(&LOADED)
            .iter()
            .filter(|(_, loaded)| matches!(loaded.get(), Some(Ok(_))))
            .map(|(hash, _)| *hash)
            .collect()
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.name == name)
    }

    pub fn check_options(&self, given: &[(String, String)]) -> Result {
        let known = || self.options.iter().map(|option| option.name.as_str());
        for (index, (name, _)) in given.iter().enumerate() {
            match self.options.iter().find(|option| option.name == *name) {
                None if self.options.is_empty() => {
                    refuse!("{} takes no options, but was given '{name}'", self.name)
                }
                None => {
                    let all = known().collect::<Vec<_>>().join(", ");
                    refuse!(
                        "{} has no option '{name}' (it has {all}){}",
                        self.name,
                        suggestion(name, known())
                    )
                }
                Some(BackendOption { repeatable: false, .. })
                    if given[..index].iter().any(|(earlier, _)| earlier == name) =>
                {
                    refuse!("{}: {name}= is given twice", self.name)
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}

fn locate(name: &str, directory: &Path, search: &[PathBuf]) -> Result<PathBuf> {
    let files = search
        .iter()
        .flat_map(|folder| PREFIXES.map(|prefix| directory.join(folder).join(format!("{prefix}{name}.so"))));
    if let Some(path) = files.into_iter().find(|path| path.is_file()) {
        return Ok(path);
    }
    if name.ends_with(".so") {
        refuse!("no backend '{name}'; for a file, write './{name}'");
    }
    match suggestion(name, names(directory, search).iter().map(String::as_str)) {
        hint if hint.is_empty() => refuse!(
            "no backend '{name}' among the stock ones or on TRACETAP_BACKEND_PATH; a path needs a '/'"
        ),
        hint => refuse!("no backend '{name}'{hint}"),
    }
}

/// What each library in these folders would be called, if it were a backend.
fn names(directory: &Path, search: &[PathBuf]) -> BTreeSet<String> {
    let name = |entry: fs::DirEntry| {
        let file = entry.file_name().into_string().ok()?;
        Some(PREFIXES.iter().find_map(|prefix| file.strip_prefix(prefix))?.strip_suffix(".so")?.into())
    };
    let folders = search.iter().filter_map(|folder| fs::read_dir(directory.join(folder)).ok());
    isolated(|| Ok(folders.flatten().flatten().filter_map(name).collect())).unwrap_or_default()
}

fn cannot_load(word: &str, why: Error) -> Error {
    format!("cannot load backend '{word}': {why}").into()
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |error| format!("{}: {error}", path.display());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !path.exists() && path.with_file_name(format!("lib{name}")).is_file() {
        refuse!("there is no such file; did you mean 'lib{name}'?");
    }
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if metadata.is_dir() {
        refuse!("it is a folder; name the .so that is built in it");
    }
    if !metadata.is_file() || metadata.len() > MAX_SIZE {
        refuse!("it is not a regular file of at most {} MB", MAX_SIZE >> 20);
    }
    Ok(isolated(|| fs::read(path)).map_err(unreadable)?)
}

fn loaded(hash: u128) -> Loaded {
    lock(&LOADED).entry(hash).or_default().clone()
}

fn load(word: &str, image: &[u8]) -> Result<&'static Backend> {
    let (file, hash) = (check_image(image)?, xxh3_128(image));
    let loaded = loaded(hash);
    if let Some(outcome) = loaded.get() {
        return outcome.clone();
    }
    // The kernel knows a USDT probe by its file, so a library that has one is always this process's own copy.
    let folder = INSTALLED_FOLDER.get().filter(|_| file.section_by_name(".note.stapsdt").is_none());
    let installed =
        folder.filter(|_| !word.contains('/')).map(|it| it.join(format!("{}{word}.so", PREFIXES[0])));
    let (name, image) = (Path::new(word).file_name().unwrap_or_default().to_owned(), image.to_vec());
    let open = move || {
        in_backend(name.display().to_string(), "start-up code", || {
            // A failure to open is not remembered: the library that it lacked may be installed by next time.
            let entry = library::open(&name, image, hash, installed)?;
            // SAFETY: a backend is trusted code, and this is the symbol that the ABI gives it.
            loaded.get_or_init(|| unsafe { adopt(entry()) }).clone()
        })
    };
    watched(open)?
}

/// Refuses what is no backend before its constructors can run, and what is cut short before the
/// dynamic loader can fault on it.
fn check_image(image: &[u8]) -> Result<object::File<'_>> {
    if !image.starts_with(&object::elf::ELFMAG) {
        refuse!("it is not a shared library");
    }
    let file =
        object::File::parse(image).map_err(|error| format!("the file is damaged or cut short ({error})"))?;
    if file.segments().any(|segment| segment.data().is_err()) {
        refuse!("the file is cut short");
    }
    let built_for = format!("{:?}", file.architecture()).to_lowercase();
    if built_for != std::env::consts::ARCH {
        refuse!("it was built for {built_for}, and this machine is {}", std::env::consts::ARCH);
    }
    if !exports_entry(&file) {
        refuse!("it is not a tracetap backend: it does not export {ENTRY}()");
    }
    Ok(file)
}

fn exports_entry(file: &object::File) -> bool {
    file.kind() == ObjectKind::Dynamic
        && file.dynamic_symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok(ENTRY))
}

/// # Safety
/// `table` must be what a backend's entry returned.
unsafe fn adopt(table: *const tt_backend) -> Result<&'static Backend> {
    // SAFETY: every version of the table starts with its size and version. Past the version check,
    // its pointers are NULL or as the ABI describes.
    unsafe {
        if table.is_null() {
            refuse!("its {ENTRY}() returned NULL");
        }
        let version = *table.cast::<u32>().add(1);
        if version != TT_ABI_VERSION {
            refuse!("it was built for ABI version {version}, and this tracetap has version {TT_ABI_VERSION}");
        }
        let table = copy_sized(table);
        if table.name.is_null() || table.trace.is_none() {
            refuse!("its table lacks a size, a name or a trace function");
        }
        let options = ended(table.options).map(|option| copy_sized::<tt_option>(option));
        let options = options.filter(|option| !option.name.is_null()).map(|option| BackendOption {
            name: string(option.name),
            about: string(option.about),
            repeatable: option.repeatable,
        });
        let presenter =
            table.extension.map(|extension| extension(c"tracetap.presenter".as_ptr()).cast::<tt_presenter>());
        let presenter = presenter.filter(|presenter| !presenter.is_null());
        // Its size, and then its four functions.
        if presenter.is_some_and(|presenter| copy_sized::<[usize; 5]>(presenter.cast()).contains(&0)) {
            refuse!("its presenter lacks a size, or one of create, present, finish and destroy");
        }
        let presenter = presenter.map(|presenter| copy_sized(presenter));
        let reconfigure = table.extension.map(|extension| extension(c"tracetap.reconfigure".as_ptr()));
        // Its size, and then its function.
        let reconfigure =
            reconfigure.filter(|table| !table.is_null()).map(|table| copy_sized::<[usize; 2]>(table.cast()));
        Ok(Box::leak(Box::new(Backend {
            reconfigure: reconfigure
                .and_then(|[_, function]| std::mem::transmute::<usize, Option<Reconfigure>>(function)),
            name: string(table.name),
            about: string(table.about),
            options: options.collect(),
            table,
            presenter,
        })))
    }
}
