//! One perl interpreter, which is one Perl thread. It is one task, and each of its coroutines is another.

use crate::calls::{Records, counts};
use crate::event::{Event, EventKind};
use crate::interpreters::{Request, Shared, registry};
use crate::profile::Sampling;
use crate::shim::{Name, Perl};
use crate::{process, subs};
use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use tracetap_host::Probe;

#[repr(C)]
pub struct Interpreter {
    /// That of `shared`, for the shim.
    attention: *const AtomicU32,
    /// The task that is running: that of `shared`, unless the shim has written a coroutine's here.
    pub task: Cell<u64>,
    pub shared: Arc<Shared>,
    pub perl: Perl,
    pub records: RefCell<Records>,
    sampling: RefCell<Sampling>,
}

impl Interpreter {
    pub fn begin(perl: Perl) -> Box<Self> {
        let shared = Shared::register(perl);
        let (records, sampling) = Default::default();
        Box::new(Self {
            attention: &shared.attention,
            task: shared.task.into(),
            shared,
            perl,
            records,
            sampling,
        })
    }

    /// Another thread has taken it over, and has a CPU clock of its own.
    pub fn moves(&self) {
        self.shared.move_here();
        self.sampling.take();
        self.shared.ask(Request::Replan);
    }

    #[inline]
    pub fn fire(&self, probe: &'static Probe, what: EventKind) {
        if probe.is_wanted() {
            tracetap_host::fire(
                probe,
                &Event { perl: self.perl, shared: &self.shared, task: self.task.get(), what },
            );
        }
    }

    /// Carries out what has been requested of it. `xs` is the XS sub that has just run.
    pub fn attend(&self, xs: Option<&Name>) {
        let requests = self.shared.take_requests();
        let has = |request| requests & request as u32 != 0;
        if has(Request::Revive) {
            self.sampling.take();
            process::revive();
            // The child's tracers have come meanwhile.
            return self.attend(xs);
        }
        if has(Request::ListSubs) {
            subs::list_subs(self.perl);
        }
        if has(Request::Replan) {
            self.records.borrow().replan();
            self.sampling.borrow_mut().replan();
        }
        if has(Request::State) {
            let (owed, mut texts) = (
                self.shared.owed.try_lock().map(|mut all| std::mem::take(&mut *all)).unwrap_or_default(),
                Vec::new(),
            );
            let event = Event {
                perl: self.perl,
                shared: &self.shared,
                task: self.task.get(),
                what: EventKind::Sample(xs, 1.0),
            };
            let _ = tracetap_host::Values::walk_stack(&event, 0, &mut |frame| {
                texts.push((
                    [frame.module, frame.separator, frame.function, frame.file].map(String::from),
                    frame.line,
                ));
                if texts.len() < 256 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            let frames = texts.iter().map(|([module, separator, function, file], line)| {
                tracetap_host::Frame::new(module, separator, function).at(file, *line)
            });
            crate::states::fire(&self.shared, owed, &frames.collect::<Vec<_>>());
        }
        if has(Request::Sample) {
            self.sampling
                .borrow_mut()
                .sample(|probe, weight| self.fire(probe, EventKind::Sample(xs, weight)));
        }
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        registry().all.retain(|other| !Arc::ptr_eq(other, &self.shared));
        counts().end(self.shared.task);
    }
}
