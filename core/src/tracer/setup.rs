//! From a pipeline's text to its backends' instances: the core's side of `tt_setup`.

#![allow(unsafe_code, reason = "the boundary with backends")]

use super::extensions;
use crate::backend::loader::Backend;
use crate::backend::monitor::in_backend;
use crate::backend::stage::{Derives, Stage};
use crate::event::state::Export;
use crate::event::state::TracerState;
use crate::model::description::Description;
use crate::model::error::Error;
use crate::model::error::Result;
use crate::model::error::refuse;
use crate::model::options::Options;
use crate::model::options::Settings;
use crate::model::options::environment_backend_path;
use crate::model::pipeline::Pipeline;
use crate::model::pipeline::StageText;
use crate::model::pipeline::conceal;
use crate::model::pipeline::conceal_in;
use crate::model::table::TableInfo;
use crate::model::table::TableKind;
use crate::sys;
use crate::sys::c::c_string;
use crate::sys::c::string;
use crate::tracer::host;
use std::env;
use std::ffi::CString;
use std::ffi::c_char;
use std::ffi::c_void;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;
use std::slice;
use std::sync::Arc;
use tracetap_abi::raw;
use tracetap_abi::raw::TT_FAIL;
use tracetap_abi::raw::TT_OK;
use tracetap_abi::raw::tt_bytes;
use tracetap_abi::raw::tt_setting;
use tracetap_abi::raw::tt_setup;
use tracetap_abi::raw::tt_status;

const MAX_KEYS: u32 = 16;
const MAX_TABLES: usize = 1024;
const MAX_TASK_WORDS: u32 = 1 << 16;
const MAX_EXTRA_STACK: usize = sys::stack::SPARE_BYTES / 2;

type Create = unsafe extern "C" fn(*mut tt_setup, *mut *mut c_void) -> tt_status;

/// A pipeline whose backends have been loaded and whose options are known to them.
pub struct TracerSetup {
    /// With its secrets concealed.
    pub text: String,
    pub pipeline: Pipeline,
    pub backends: Vec<&'static Backend>,
    /// For each stage, its `pass=`, which is the core's option and not the backend's.
    pub passes: Vec<bool>,
    pub options: Options,
    pub settings: Settings,
    pub start_time: u64,
    pub start_wall_time: u64,
    pub process: sys::Process,
    /// Present once a backend has asked to read the results.
    pub export: Option<Arc<Export>>,
    directory: PathBuf,
    search: Vec<PathBuf>,
}

/// A backend's instance, and all that it asked for.
pub struct Created {
    pub instance: *mut c_void,
    /// Each table, and whether its counts are running ones.
    pub tables: Vec<(TableInfo, bool)>,
    pub selections: Vec<Description>,
    pub task_words: usize,
    pub keeps_events: bool,
    pub reads: u32,
    pub extra_stack: usize,
    pub awaits_task_end: bool,
    pub derives: Derives,
}

/// `raw` comes first, so a backend's pointer to that is a pointer to this.
#[repr(C)]
pub(super) struct SetupContext<'a> {
    raw: tt_setup,
    tracer_setup: &'a mut TracerSetup,
    stage: usize,
    pub created: Created,
    failure: Option<Error>,
    /// A request that could not be refused when it was made.
    pub misuse: Option<&'static str>,
}

impl TracerSetup {
    pub fn read(text: &str, options: &Options) -> Result<Self> {
        let mut pipeline = Pipeline::parse(text)?;
        // Whoever reads a recording must know that it is of some tasks only.
        let by_option = options.tasks.as_deref().filter(|_| pipeline.tasks.is_none());
        let text =
            &by_option.map_or_else(|| text.into(), |tasks| crate::model::pipeline::with_tasks(text, tasks));
        let stages = std::mem::take(&mut pipeline.stages);
        let mut tracer_setup = Self {
            text: conceal(text),
            pipeline,
            backends: Vec::new(),
            passes: Vec::new(),
            options: options.clone(),
            settings: Settings::of(options)?,
            start_time: sys::now(),
            start_wall_time: sys::wall_time().saturating_add_signed(options.clock_offset),
            process: sys::Process::this(),
            export: None,
            directory: options.directory.clone().or_else(|| env::current_dir().ok()).unwrap_or_default(),
            search: options
                .backend_path
                .iter()
                .cloned()
                .chain(environment_backend_path())
                .chain(host::current().backend_folder())
                .collect(),
        };
        stages
            .into_iter()
            .try_for_each(|stage| tracer_setup.append(stage))
            .map_err(|error| conceal_in(error, &[]))?;
        Ok(tracer_setup)
    }

    pub fn append(&mut self, mut stage: StageText) -> Result {
        let backend = match Backend::sent(&stage.backend, &self.options.shipped) {
            Some(sent) => sent,
            None => Backend::find(&stage.backend, &self.directory, &self.search)?,
        };
        let given = stage.options.extract_if(.., |(name, _)| name == "pass" && !backend.has_option(name));
        self.passes.push(match &given.map(|(_, value)| value).collect::<Vec<_>>()[..] {
            [] => false,
            [value] => value
                .parse()
                .map_err(|_| format!("{}: pass={value}: expected true or false", backend.name))?,
            _ => refuse!("{}: pass= is given twice", backend.name),
        });
        backend.check_options(&stage.options)?;
        self.backends.push(backend);
        self.pipeline.stages.push(stage);
        Ok(())
    }

    /// Calls a running stage's `reconfigure` with these options.
    pub(super) fn reconfigure(tracer: &TracerState, stage: &Stage, options: &[(String, String)]) -> Result {
        let (backend, given) = (stage.backend, &tracer.request.options);
        backend.check_options(options)?;
        let Some(reconfigure) = backend.reconfigure else {
            refuse!("{}: {}= cannot be changed while the tracer runs", backend.name, options[0].0);
        };
        let stages = vec![StageText { backend: backend.name.clone(), options: options.into() }];
        let mut setup = Self {
            text: tracer.request.pipeline.clone(),
            pipeline: Pipeline { stages, ..Pipeline::default() },
            backends: vec![backend],
            passes: vec![false],
            options: given.clone(),
            settings: tracer.settings.clone(),
            start_time: tracer.start.0,
            start_wall_time: tracer.start.1,
            process: sys::Process::this(),
            export: None,
            directory: given.directory.clone().or_else(|| env::current_dir().ok()).unwrap_or_default(),
            search: Vec::new(),
        };
        // SAFETY: the instance is this backend's, and the setup is lent.
        setup.lend(0, "reconfigure", |setup, _| unsafe { reconfigure(stage.instance, setup) }).map(drop)
    }

    /// Calls a stage's `create`, or that of its presenter.
    pub fn create(&mut self, stage: usize, create: Option<Create>) -> Result<Created> {
        self.lend(stage, "create", |setup, instance| {
            // SAFETY: the setup is lent, with a place for the instance.
            create.map_or(TT_OK, |create| unsafe { create(setup, instance) })
        })
    }

    /// Lends a setup, which outlives the call with all that it points to.
    fn lend(
        &mut self,
        stage: usize,
        function: &'static str,
        call: impl FnOnce(*mut tt_setup, &mut *mut c_void) -> tt_status,
    ) -> Result<Created> {
        let given = &self.pipeline.stages[stage].options;
        let given: Vec<_> = given.iter().map(|(name, value)| (c_string(name), c_string(value))).collect();
        let settings: Vec<_> = given
            .iter()
            .map(|(name, value)| tt_setting { name: name.as_ptr(), value: value.as_ptr() })
            .collect();
        let [pipeline, language, node] =
            [&self.text, host::current().language(), &host::current().node()].map(c_string);
        let directory = CString::new(self.directory.as_os_str().as_bytes()).unwrap_or_default();
        let notation = c_string(host::current().notation());
        let program = c_string(&self.process.program);
        let raw = tt_setup {
            size: size_of::<tt_setup>() as u32,
            setting_count: settings.len() as u32,
            settings: settings.as_ptr(),
            pipeline: pipeline.as_ptr(),
            language: language.as_ptr(),
            node: node.as_ptr(),
            directory: directory.as_ptr(),
            start_time: self.start_time,
            start_wall_time: self.start_wall_time,
            fail,
            table,
            select,
            configure,
            extension: extensions::find,
            task_words: 0,
            keeps_events: false,
            reads: 0,
            notation: notation.as_ptr(),
            program: program.as_ptr(),
            pid: self.process.pid,
            parent_pid: self.process.parent_pid,
            uid: self.process.uid,
            gid: self.process.gid,
            is_replay: self.process.is_replayed,
            extra_stack: 0,
            ignores_task_end: 0,
            wants_backtrace: self.settings.backtrace.into(),
        };
        let name: &'static str = &self.backends[stage].name;
        let created = Created {
            instance: ptr::null_mut(),
            tables: Vec::new(),
            selections: Vec::new(),
            task_words: 0,
            keeps_events: false,
            reads: 0,
            extra_stack: 0,
            awaits_task_end: false,
            derives: Derives::default(),
        };
        let mut lent = SetupContext { raw, tracer_setup: self, stage, created, failure: None, misuse: None };
        let mut instance = ptr::null_mut();
        let status = in_backend(name, function, || call((&raw mut lent).cast(), &mut instance));
        let greedy = (lent.raw.task_words > MAX_TASK_WORDS)
            .then_some("it asked for too much state for each task")
            .or((lent.raw.extra_stack > MAX_EXTRA_STACK).then_some("it asked for too much stack"));
        let failure =
            lent.failure.map(|why| conceal_in(why, &lent.tracer_setup.pipeline.stages[stage].options));
        match (status, failure, lent.misuse.or(greedy)) {
            (TT_OK, _, None) => Ok(Created {
                instance,
                task_words: lent.raw.task_words as usize,
                keeps_events: lent.raw.keeps_events && !lent.created.derives.holds,
                reads: lent.raw.reads | lent.created.reads,
                extra_stack: lent.raw.extra_stack,
                awaits_task_end: lent.raw.task_words > 0 && lent.raw.ignores_task_end == 0,
                ..lent.created
            }),
            (TT_OK, _, Some(misuse)) => Err(format!("{name}: {misuse}").into()),
            // A diagnostic of several lines says for itself where it is from.
            (_, Some(why), _) if why.to_string().contains('\n') => Err(why),
            (_, Some(why), _) => Err(format!("{name}: {why}").into()),
            (_, None, _) => Err(format!("{name}: it refused to start, and gave no reason").into()),
        }
    }
}

impl SetupContext<'_> {
    /// # Safety
    /// `setup` must be the one that `TracerSetup::create` is lending.
    pub unsafe fn of<'a>(setup: *mut tt_setup) -> &'a mut Self {
        // SAFETY: the caller's promise.
        unsafe { &mut *setup.cast() }
    }

    pub fn backend(&self) -> &'static Backend {
        self.tracer_setup.backends[self.stage]
    }

    fn status(&mut self, result: Result) -> tt_status {
        result.map_err(|error| self.failure = Some(error)).map_or(TT_FAIL, |()| TT_OK)
    }
}

unsafe extern "C" fn fail(setup: *mut tt_setup, message: tt_bytes) {
    // SAFETY: a backend passes back the setup that it was lent, and lends the message.
    unsafe {
        SetupContext::of(setup).failure =
            Some(String::from_utf8_lossy(message.get().unwrap_or_default()).as_ref().into())
    }
}

unsafe extern "C" fn table(
    setup: *mut tt_setup,
    name: *const c_char,
    kind: u32,
    keys: *const *const c_char,
    count: u32,
) -> u32 {
    // SAFETY: a backend passes back the setup that it was lent, and lends the name and `count` keys.
    let (lent, name, keys) = unsafe {
        (
            SetupContext::of(setup),
            string(name),
            (0..count.min(MAX_KEYS) as usize).map(|index| string(*keys.add(index))).collect(),
        )
    };
    let (number, presented) =
        (lent.created.tables.len(), lent.tracer_setup.backends[lent.stage].presenter.is_some());
    match TableKind::of(kind) {
        None => lent.misuse = Some("it declared a kind of table that this tracetap does not have"),
        Some(_) if count > MAX_KEYS => lent.misuse = Some("a table may have at most 16 keys"),
        Some(_) if number == MAX_TABLES => lent.misuse = Some("a backend may have at most 1024 tables"),
        Some(known) => lent.created.tables.push((
            TableInfo {
                name,
                kind: known,
                keys,
                stage: lent.stage as u8,
                presented,
                top: None,
                bounds: Vec::new(),
            },
            kind == raw::TT_RUNNING_COUNT,
        )),
    }
    number as u32
}

unsafe extern "C" fn select(setup: *mut tt_setup, description: *const c_char) -> tt_status {
    // SAFETY: a backend passes back the setup that it was lent, and lends the string.
    let (lent, text) = unsafe { (SetupContext::of(setup), string(description)) };
    let result = Description::parse(&text).and_then(|description| {
        super::core_probes::discover(&description)?;
        lent.created.selections.push(description);
        Ok(())
    });
    lent.status(result)
}

pub unsafe extern "C" fn set_bounds(setup: *mut tt_setup, table: u32, bounds: *const i64, count: u32) {
    // SAFETY: a backend passes back the setup that it was lent, and lends `count` bounds.
    let (lent, bounds) = unsafe {
        (
            SetupContext::of(setup),
            if count == 0 { &[] } else { slice::from_raw_parts(bounds, count as usize) },
        )
    };
    match lent.created.tables.get_mut(table as usize) {
        Some((info, _)) if info.kind == TableKind::Buckets && bounds.is_sorted_by(|a, b| a < b) => {
            info.bounds = bounds.into()
        }
        _ => lent.misuse = Some("bounds must rise, and be those of a table of buckets that it has declared"),
    }
}

pub unsafe extern "C" fn set_top(setup: *mut tt_setup, table: u32, count: u32) {
    // SAFETY: a backend passes back the setup that it was lent.
    let lent = unsafe { SetupContext::of(setup) };
    match lent.created.tables.get_mut(table as usize) {
        Some((info, _)) => info.top = Some(count),
        None => lent.misuse = Some("it asked for the greatest rows of a table that it had not declared"),
    }
}

pub unsafe extern "C" fn open_results(setup: *mut tt_setup) -> *const c_void {
    // SAFETY: a backend passes back the setup that it was lent.
    let lent = unsafe { SetupContext::of(setup) };
    lent.raw.keeps_events = true;
    Arc::into_raw(lent.tracer_setup.export.get_or_insert_default().clone()).cast()
}

unsafe extern "C" fn configure(setup: *mut tt_setup, name: *const c_char, value: *const c_char) -> tt_status {
    // SAFETY: a backend passes back the setup that it was lent, and lends the strings.
    let (lent, name, value) = unsafe { (SetupContext::of(setup), string(name), string(value)) };
    let overruled = lent.tracer_setup.options.settings.iter().any(|(given, _)| *given == name);
    let result = if overruled { Ok(()) } else { lent.tracer_setup.settings.set(&name, &value) };
    lent.status(result)
}
