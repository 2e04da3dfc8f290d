//! `unseen._native`: the Rust client's `Catalog` and `Snapshot`. `python/unseen/_snapshot.py` checks
//! the arguments and has the documentation.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::UNIX_EPOCH;

use numpy::{Element, IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use unseen_client::{Id, SnapshotNamespace};

/// A mask runs without the GIL on the `Arc` that it found. Extending meanwhile copies the hashes, so
/// nobody waits for a mask, and a fork cannot leave the lock held.
#[pyclass(frozen, module = "unseen._native")]
#[derive(Default)]
struct Catalog(Mutex<Arc<unseen_client::Catalog>>);

impl Catalog {
    fn lock(&self) -> MutexGuard<'_, Arc<unseen_client::Catalog>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn extend(&self, ids: impl Iterator<Item = impl Id>) {
        Arc::make_mut(&mut self.lock()).extend(ids);
    }

    fn extend_integers<T: Element + Id + Copy>(&self, ids: PyReadonlyArray1<'_, T>) {
        self.extend(ids.as_array().iter().copied());
    }
}

#[pymethods]
impl Catalog {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn __len__(&self) -> usize {
        self.lock().len()
    }

    /// Reads all the ids before it adds one: the iterator can fail, or use this catalogue.
    fn extend_texts(&self, ids: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut texts = String::new();
        let mut bounds = vec![0];
        for id in ids.try_iter()? {
            texts.push_str(id?.cast::<PyString>()?.to_str()?);
            bounds.push(texts.len());
        }
        self.extend(bounds.windows(2).map(|pair| &texts[pair[0]..pair[1]]));
        Ok(())
    }

    fn extend_signed(&self, ids: PyReadonlyArray1<'_, i64>) {
        self.extend_integers(ids);
    }

    fn extend_unsigned(&self, ids: PyReadonlyArray1<'_, u64>) {
        self.extend_integers(ids);
    }
}

#[pyclass(frozen, module = "unseen._native")]
struct Snapshot(unseen_client::Snapshot);

#[pymethods]
impl Snapshot {
    #[new]
    fn new(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        let snapshot = py.detach(|| unseen_client::Snapshot::from_bytes(data));
        snapshot.map(Self).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn to_bytes(&self, py: Python<'_>) -> Vec<u8> {
        py.detach(|| self.0.to_bytes())
    }

    /// Since 1970. PyO3's own conversion of a `SystemTime` fails before that year.
    fn taken_at_microseconds(&self) -> i128 {
        match self.0.taken_at().duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_micros() as i128,
            Err(before) => -(before.duration().as_nanos().div_ceil(1_000) as i128),
        }
    }

    fn namespaces(&self) -> Vec<(String, u32, u32, f64)> {
        let fields = |each: &SnapshotNamespace| {
            (
                each.name().to_owned(),
                each.threshold(),
                each.mark_count(),
                each.estimated_false_positive_rate(),
            )
        };
        self.0.namespaces().iter().map(fields).collect()
    }

    fn hides(&self, id: &str) -> bool {
        self.0.hides(id)
    }

    fn hidden<'py>(&self, py: Python<'py>, catalog: &Catalog) -> Bound<'py, PyArray1<bool>> {
        let catalog = Arc::clone(&catalog.lock());
        py.detach(|| self.0.hidden(&catalog)).into_pyarray(py)
    }

    fn hidden_rows<'py>(
        &self,
        py: Python<'py>,
        catalog: &Catalog,
        rows: PyReadonlyArray1<'py, usize>,
    ) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let catalog = Arc::clone(&catalog.lock());
        // Copied, since another thread may write to the array once the GIL is released.
        let rows = rows.as_array().to_vec();
        match py.detach(|| self.0.hidden_rows(&catalog, &rows)) {
            Ok(hidden) => Ok(hidden.into_pyarray(py)),
            Err(error) => Err(PyIndexError::new_err(error.to_string())),
        }
    }
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Catalog, Snapshot};
}
