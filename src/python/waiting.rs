//! Runs a call so that Python's other threads go on and Ctrl-C stops it, and turns its error into an exception.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use pyo3::prelude::*;

use crate::api::{Error, ErrorKind};
use crate::model::{Cancellation, interrupt};

const SIGNAL_PAUSE: Duration = Duration::from_millis(50);
/// What a program's first thread has. Deep call stacks and nested SQL need it.
const STACK_BYTES: usize = 8 << 20;

mod exceptions {
    pyo3::import_exception!(pipa_db.errors, OpenError);
    pyo3::import_exception!(pipa_db.errors, IngestError);
    pyo3::import_exception!(pipa_db.errors, NoSuchRunError);
    pyo3::import_exception!(pipa_db.errors, QueryError);
    pyo3::import_exception!(pipa_db.errors, ExportError);
    pyo3::import_exception!(pipa_db.errors, RecordError);
    pyo3::import_exception!(pipa_db.errors, MeasureError);
}

/// Python handles a signal only on its own thread, so the work gets another.
pub fn wait_for<T: Send>(py: Python<'_>, work: impl FnOnce(&Cancellation) -> Result<T, Error> + Send) -> PyResult<T> {
    let cancellation = &Cancellation::default();
    let (is_running, has_ended) = mpsc::channel::<()>();
    let has_ended = Mutex::new(has_ended);
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
            let _until_the_end = is_running;
            work(cancellation)
        })?;
        let pause = || has_ended.lock().is_ok_and(|it| it.recv_timeout(SIGNAL_PAUSE) == Err(RecvTimeoutError::Timeout));
        while py.detach(pause) {
            if let Err(raised) = py.check_signals() {
                cancellation.cancel();
                // Jobs that write, and waits for a lock, look at this instead.
                interrupt::raise();
                py.detach(|| drop(worker.join()));
                interrupt::clear();
                return Err(raised);
            }
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(exception)
    })
}

fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Open => exceptions::OpenError::new_err(message),
        ErrorKind::Ingest => exceptions::IngestError::new_err(message),
        ErrorKind::NoSuchRun => exceptions::NoSuchRunError::new_err(message),
        ErrorKind::Query => exceptions::QueryError::new_err(message),
        ErrorKind::Record => exceptions::RecordError::new_err(message),
        ErrorKind::Measure => {
            let printed = error.output().map(str::trim_end).filter(|output| !output.is_empty());
            exceptions::MeasureError::new_err(printed.map_or(message.clone(), |output| format!("{message}\n{output}")))
        }
        ErrorKind::Export => exceptions::ExportError::new_err(message),
    }
}
