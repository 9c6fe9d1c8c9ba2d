//! Descriptors that a thread of the program's table needs again and again, kept out of that table.

use crossbeam_channel::Sender;
use crossbeam_channel::bounded;
use crossbeam_channel::unbounded;
use std::io;
use std::thread::JoinHandle;
use tracetap_abi::threads::spawn_isolated;

type Job<T> = Box<dyn FnOnce(&mut T) + Send>;

/// A value that is made, used and dropped on an [isolated](tracetap_abi::threads) thread of its own.
pub struct Isolated<T> {
    /// Both are `None` only as it is dropped.
    jobs: Option<Sender<Job<T>>>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Default + 'static> Isolated<T> {
    /// Starts the thread, with the default value.
    pub fn new(thread_name: &str) -> io::Result<Self> {
        let (jobs, inbox) = unbounded::<Job<T>>();
        let thread = spawn_isolated(thread_name, move || {
            let mut value = T::default();
            inbox.iter().for_each(|job| job(&mut value));
        })?;
        Ok(Self { jobs: Some(jobs), thread: Some(thread) })
    }

    /// Does some work on the value's thread, and waits for it.
    pub fn with<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut T) -> io::Result<R> + Send + 'static,
    ) -> io::Result<R> {
        let (answer, answered) = bounded(1);
        let job: Job<T> = Box::new(move |value| _ = answer.send(work(value)));
        let _ = self.jobs.as_ref().map(|jobs| jobs.send(job));
        answered.recv().map_err(|_| io::Error::other("a thread of tracetap's has failed"))?
    }
}

impl<T> Drop for Isolated<T> {
    /// Returns when the value has been dropped.
    fn drop(&mut self) {
        self.jobs = None;
        drop(self.thread.take().map(JoinHandle::join));
    }
}
