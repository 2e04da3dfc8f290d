//! The page that stands in for the service's.

use std::collections::HashSet;

use crate::{Error, Page, proto};

/// The first `limit` distinct candidates that are not excluded.
pub fn page(request: &proto::FilterRequest, cause: Error) -> Page {
    let limit = if request.limit == 0 { usize::MAX } else { request.limit as usize };
    let mut used: HashSet<_> = request.exclude_ids.iter().collect();
    let chosen = request.post_ids.iter().enumerate().filter(|&(_, id)| used.insert(id)).take(limit);

    let mut page = Page { degraded: Some(cause), ..Page::default() };
    if request.indexes_only {
        page.indexes = chosen.map(|(index, _)| index).collect();
    } else {
        page.post_ids = chosen.map(|(_, id)| id.clone()).collect();
    }
    page
}
