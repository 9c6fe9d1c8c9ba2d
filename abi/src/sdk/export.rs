//! Turns a [`Backend`] into the C table, catching panics at each door.

use super::panics;
use super::setup::Recorded;
use super::task::TaskLayout;
use crate::raw::{
    self, TT_FAIL, TT_OK, tt_backend, tt_bytes, tt_event, tt_offer, tt_presenter, tt_reconfigure, tt_setup,
    tt_status, tt_value, tt_view,
};
use crate::{Backend, Event, Offer, Presenter, Result, Setup, Value, Verdict, View};

use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Exports a [`Backend`](crate::Backend), and perhaps its [`Presenter`](crate::Presenter), from a
/// `cdylib`.
#[macro_export]
macro_rules! export_backend {
    ($backend:ty $(, presenter = $presenter:ty)?) => {
        /// The one symbol that the core looks for.
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        pub extern "C" fn tracetap_backend() -> *const $crate::raw::tt_backend {
            $($crate::export::presenter::<$presenter>();)?
            $crate::export::backend::<$backend>()
        }
    };
}

/// Written and read by the thread that loads the library, before any other has its table.
static PRESENTER: AtomicPtr<tt_presenter> = AtomicPtr::new(ptr::null_mut());
/// The core keeps only a copy of the table, so without this a leak checker would report it as lost.
#[used]
static TABLE: AtomicPtr<tt_backend> = AtomicPtr::new(ptr::null_mut());

#[repr(C)]
struct Instance<B> {
    backend: B,
    task_layout: TaskLayout,
}

/// A thread's state has its cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
struct Thread<T>(T);

/// Builds the table. The core calls it once for each library.
pub fn backend<B: Backend>() -> *const tt_backend {
    panics::set_hook();
    let options = B::OPTIONS.iter().map(|option| &raw const option.0).chain([ptr::null()]);
    let table = Box::into_raw(Box::new(tt_backend {
        size: size_of::<tt_backend>() as u32,
        abi_version: raw::TT_ABI_VERSION,
        name: B::NAME.as_ptr(),
        about: B::ABOUT.as_ptr(),
        options: options.collect::<Vec<_>>().leak().as_ptr(),
        create: Some(create::<B>),
        probe: Some(probe::<B>),
        enabled: Some(enabled::<B>),
        trace: Some(trace::<B>),
        thread_create: Some(thread_create::<B>),
        thread_destroy: Some(thread_destroy::<B>),
        collect: B::COLLECTS.then_some(collect::<B>),
        task_end: Some(task_end::<B>),
        finish: Some(finish::<B>),
        destroy: Some(destroy::<Instance<B>>),
        extension: Some(extension::<B>),
    }));
    TABLE.store(table, Relaxed);
    table
}

/// Makes `extension` answer with this presenter.
pub fn presenter<P: Presenter>() {
    let table = tt_presenter {
        size: size_of::<tt_presenter>() as u32,
        create: presenter_create::<P>,
        present: present::<P>,
        finish: presenter_finish::<P>,
        destroy: destroy::<P>,
    };
    PRESENTER.store(Box::leak(Box::new(table)), Relaxed);
}

/// Runs a callback; tells `fail` of its error or panic.
#[inline(always)]
fn guard(fail: impl FnOnce(tt_bytes), callback: impl FnOnce() -> Result<tt_status>) -> tt_status {
    let message = match catch_unwind(AssertUnwindSafe(callback)) {
        Ok(Ok(status)) => return status,
        Ok(Err(error)) if error.is::<Recorded>() => return TT_FAIL,
        Ok(Err(error)) => error.to_string(),
        Err(panic) => panics::describe(panic),
    };
    fail(tt_bytes::of(message.as_bytes()));
    TT_FAIL
}

/// # Safety
/// `setup` and `instance` must be lent by the core.
unsafe fn instantiate<T>(
    setup: *mut tt_setup,
    instance: *mut *mut c_void,
    make: impl FnOnce(&mut Setup) -> Result<T>,
) -> tt_status {
    // SAFETY: the caller's promise.
    unsafe {
        guard(
            |message| ((*setup).fail)(setup, message),
            || {
                *instance = Box::into_raw(Box::new(make(&mut Setup::new(setup))?)).cast();
                Ok(TT_OK)
            },
        )
    }
}

unsafe extern "C" fn create<B: Backend>(setup: *mut tt_setup, instance: *mut *mut c_void) -> tt_status {
    let make = |setup: &mut Setup| {
        let backend = B::create(setup)?;
        if B::FILTERS_MEMBERS {
            let editor = setup.editor.ok_or("to filter members, open an Editor in create")?;
            // SAFETY: the setup is lent.
            unsafe { (editor.0.filter_members)(setup.raw, member::<B>) };
        }
        panics::WANTS_BACKTRACE.store(setup.wants_backtrace(), Relaxed);
        if setup.wants_backtrace() {
            // SAFETY: the setup is lent, and has this member since it has a later one.
            unsafe { (*setup.raw).extra_stack += panics::BACKTRACE_STACK };
        }
        Ok(Instance { backend, task_layout: setup.task_layout() })
    };
    // SAFETY: the core lends both.
    unsafe { instantiate(setup, instance, make) }
}

unsafe extern "C" fn probe<B: Backend>(instance: *mut c_void, offer: *mut tt_offer) -> tt_status {
    // SAFETY: the instance is from `create`, and the core lends the offer.
    unsafe {
        guard(
            |message| ((*offer).fail)(offer, message),
            || {
                // The offer of release 0.1.0 is shorter than ours, and that core knows fewer promises.
                let (size, mut whole) = ((*offer).size as usize, std::mem::MaybeUninit::<tt_offer>::zeroed());
                offer.cast::<u8>().copy_to(whole.as_mut_ptr().cast(), size.min(size_of::<tt_offer>()));
                let answer =
                    (*instance.cast::<Instance<B>>()).backend.probe(&Offer(whole.assume_init_ref()))?;
                answer.test.inspect(|test| ((*offer).require)(offer, &test.0));
                let is_understood =
                    size >= size_of::<tt_offer>() || answer.promises & raw::TT_SKIPS_APART == 0;
                (*offer).promises = if is_understood { answer.promises } else { 0 };
                ((*offer).interest, (*offer).reads) = (answer.when, answer.reads);
                ((*offer).arguments, (*offer).word) = (answer.arguments, answer.word);
                Ok(TT_OK)
            },
        )
    }
}

/// # Safety
/// `instance` must be from `create::<B>`, and `event` lent by the core.
#[inline(always)]
unsafe fn with_event<B: Backend>(
    instance: *mut c_void,
    event: *const tt_event,
    callback: impl FnOnce(&B, &Event) -> Result<tt_status>,
) -> tt_status {
    // SAFETY: the caller's promise.
    unsafe {
        let instance = &*instance.cast::<Instance<B>>();
        guard(
            |message| ((*(*event).core).fail)(event, message),
            || callback(&instance.backend, &Event::new(event, &instance.task_layout)),
        )
    }
}

/// Defines a callback that gets an event and a thread's state.
macro_rules! threaded {
    ($name:ident, $answer:expr) => {
        unsafe extern "C" fn $name<B: Backend>(
            instance: *mut c_void,
            thread: *mut c_void,
            event: *const tt_event,
        ) -> tt_status {
            // SAFETY: the instance is from `create`; the state is from `thread_create`, and the
            // core gives it to one thread at a time; the event is lent.
            unsafe {
                let thread = &mut (*thread.cast::<Thread<B::Thread>>()).0;
                with_event(instance, event, |backend: &B, event| $answer(backend.$name(thread, event)))
            }
        }
    };
}
threaded!(enabled, |wanted| Ok(Verdict::pass_if(wanted) as tt_status));
threaded!(trace, |verdict| Ok(verdict as tt_status));
threaded!(collect, |result: Result| result.map(|()| TT_OK));

unsafe extern "C" fn task_end<B: Backend>(instance: *mut c_void, event: *const tt_event) -> tt_status {
    // SAFETY: the instance is from `create`, and the event is lent.
    unsafe { with_event(instance, event, |backend: &B, event| backend.task_end(event).map(|()| TT_OK)) }
}

unsafe extern "C" fn finish<B: Backend>(instance: *mut c_void, event: *const tt_event) -> tt_status {
    // SAFETY: the instance is from `create`, and the event is lent.
    unsafe { with_event(instance, event, |backend: &B, event| backend.finish(event).map(|()| TT_OK)) }
}

unsafe extern "C" fn thread_create<B: Backend>(_: *mut c_void) -> *mut c_void {
    catch_unwind(|| Box::into_raw(Box::<Thread<B::Thread>>::default()).cast()).unwrap_or(ptr::null_mut())
}

unsafe extern "C" fn thread_destroy<B: Backend>(_: *mut c_void, thread: *mut c_void) {
    // SAFETY: the state is from `thread_create`, and the core has done with it.
    unsafe { destroy::<Thread<B::Thread>>(thread) }
}

unsafe extern "C" fn destroy<T>(boxed: *mut c_void) {
    // SAFETY: each table pairs this with the function that boxed a `T`, and it is called last.
    let boxed = unsafe { Box::from_raw(boxed.cast::<T>()) };
    // The tracer is gone, so there is nobody to tell of a panic.
    let _ = catch_unwind(AssertUnwindSafe(|| drop(boxed)));
}

unsafe extern "C" fn member<B: Backend>(
    instance: *mut c_void,
    event: *const tt_event,
    name: tt_value,
    found: tt_value,
) -> tt_value {
    let mut filtered = Value::NONE.raw();
    // SAFETY: the instance is from `create`, and the event is lent with the values.
    unsafe {
        with_event(instance, event, |backend: &B, event| {
            filtered = backend.member(event, Value::from_raw(name), Value::from_raw(found)).raw();
            Ok(TT_OK)
        })
    };
    filtered
}

unsafe extern "C" fn reconfigure<B: Backend>(instance: *mut c_void, setup: *mut tt_setup) -> tt_status {
    // SAFETY: the instance is from `create`, and the core lends the setup.
    unsafe {
        guard(
            |message| ((*setup).fail)(setup, message),
            || (*instance.cast::<Instance<B>>()).backend.reconfigure(&Setup::new(setup)).map(|()| TT_OK),
        )
    }
}

unsafe extern "C" fn extension<B: Backend>(name: *const c_char) -> *const c_void {
    let reconfigure: &'static _ =
        &const { tt_reconfigure { size: size_of::<tt_reconfigure>() as u32, reconfigure: reconfigure::<B> } };
    // SAFETY: the core lends the name.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"tracetap.presenter" => PRESENTER.load(Relaxed).cast(),
        b"tracetap.reconfigure" => ptr::from_ref(reconfigure).cast(),
        _ => ptr::null(),
    }
}

unsafe extern "C" fn presenter_create<P: Presenter>(
    setup: *mut tt_setup,
    instance: *mut *mut c_void,
) -> tt_status {
    // SAFETY: the core lends both.
    unsafe { instantiate(setup, instance, P::create) }
}

/// # Safety
/// `instance` must be from `presenter_create::<P>` and in no other use, and `view` lent by the core.
unsafe fn with_view<P: Presenter>(
    instance: *mut c_void,
    view: *mut tt_view,
    callback: impl FnOnce(&mut P, &mut View) -> Result,
) -> tt_status {
    // SAFETY: the caller's promise.
    unsafe {
        guard(
            |message| ((*view).fail)(view, message),
            || callback(&mut *instance.cast(), &mut View::new(view)).map(|()| TT_OK),
        )
    }
}

unsafe extern "C" fn present<P: Presenter>(
    instance: *mut c_void,
    view: *mut tt_view,
    target: u32,
    data: tt_bytes,
) -> tt_status {
    // SAFETY: the core calls a presenter from one thread at a time, and lends the view and data.
    unsafe {
        with_view(instance, view, |presenter: &mut P, view| {
            presenter.present(view, target, data.get().unwrap_or_default())
        })
    }
}

unsafe extern "C" fn presenter_finish<P: Presenter>(instance: *mut c_void, view: *mut tt_view) -> tt_status {
    // SAFETY: the core calls a presenter from one thread at a time, and lends the view.
    unsafe { with_view(instance, view, P::finish) }
}
