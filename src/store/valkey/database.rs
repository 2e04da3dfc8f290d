//! Which database `redis+cluster://a,b/3` means. Earlier versions used database 0 for such
//! a URL, and what they left there must not be stranded.

use super::{ValkeyOptions, ValkeyStore, scripts};
use crate::store::{Cursor, Part, Store, StoreError};

impl ValkeyStore {
    /// Connects, and logs a warning for each setting that would break a promise.
    /// It fails as unavailable if a later try may succeed.
    pub async fn connect(options: ValkeyOptions) -> Result<Self, StoreError> {
        let Some(number) = options.url.trailing_database() else { return Self::open(options).await };
        let in_database =
            |number| Self::open(ValkeyOptions { url: options.url.in_database(number), ..options.clone() });
        let named = match in_database(number).await {
            Ok(named) if named.was_chosen().await? => return Ok(named),
            Err(passing @ StoreError::Unavailable(_)) => return Err(passing),
            // Only Valkey 9 has numbered databases in a cluster.
            named => named,
        };
        let first = in_database(0).await?;
        if first.was_chosen().await? || first.has_records().await? {
            // A store that is full must still start.
            _ = first.choose().await;
            let url = &options.url;
            let scheme = if url.is_tls() { "rediss" } else { "redis" };
            tracing::warn!(
                "--store names database {number}, but an earlier version has left its data in database 0, so that \
                 stays in use. The right URL is {scheme}+cluster://{url}, with your credentials and without /{number}"
            );
            return Ok(first);
        }
        let named = named?;
        named.choose().await?;
        Ok(named)
    }

    async fn choose(&self) -> Result<(), StoreError> {
        let written = self.run(&scripts::SET, &self.options.prefix.chosen_database(), &1, 0).await;
        written.map(|((),)| ()).map_err(|error| self.failed(&error))
    }

    /// The choice stands, whatever comes into database 0 or leaves it later.
    async fn was_chosen(&self) -> Result<bool, StoreError> {
        let read = self.run(&scripts::GET, &self.options.prefix.chosen_database(), &None::<u8>, 0).await;
        read.map(|(value,): (Option<i64>,)| value.is_some()).map_err(|error| self.failed(&error))
    }

    async fn has_records(&self) -> Result<bool, StoreError> {
        let mut cursor = Some(Cursor::default());
        while let Some(from) = cursor {
            let page = self.list(Part::WHOLE, from).await?;
            if !page.keys.is_empty() {
                return Ok(true);
            }
            cursor = page.next;
        }
        Ok(false)
    }
}
