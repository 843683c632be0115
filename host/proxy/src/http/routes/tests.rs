use http::HeaderMap;
use url::Url;

use super::{Resource, Route, Routes};

fn routes(public_url: &str) -> Routes {
    Routes::new("http", Some(&Url::parse(public_url).unwrap()))
}

#[test]
fn only_the_origin_and_path_of_the_public_url_are_handed_out() {
    for (public_url, expected) in [
        ("https://a.example", "https://a.example/mcp"),
        ("https://a.example/mcp/", "https://a.example/mcp"),
        ("https://a.example:8443/x/y/", "https://a.example:8443/x/y/mcp"),
        ("https://a.example/x/sse", "https://a.example/x/mcp"),
        ("https://a.example/mcp/mcp", "https://a.example/mcp/mcp"),
        ("https://a.example//x", "https://a.example/x/mcp"),
        ("https://user:password@a.example/x?key=1#top", "https://a.example/x/mcp"),
        ("http://mcp", "http://mcp/mcp"),
    ] {
        assert_eq!(routes(public_url).url(Resource::Mcp(""), &HeaderMap::new()), expected);
    }
}

#[test]
fn a_route_is_found_with_or_without_the_prefix() {
    for prefix in ["", "/tools", "/mcp/team"] {
        let routes = routes(&format!("https://a.example{prefix}"));
        for resource in [Resource::Mcp(""), Resource::Mcp("git"), Resource::Sse("git"), Resource::Metrics] {
            for path in [resource.path(), routes.path(resource)] {
                assert_eq!(routes.find(&path), Some(Route::Resource(resource)), "{path}");
                let metadata = format!("/.well-known/oauth-protected-resource{path}");
                assert_eq!(routes.find(&metadata), Some(Route::Metadata(resource)), "{metadata}");
            }
        }
    }
}

#[test]
fn other_paths_have_no_route() {
    let routes = routes("https://a.example/tools");
    for path in ["/", "/tools", "/toolsmcp", "/mcpx", "/mcp/a/b", "/metrics/a", "/tools/tools/mcp"] {
        assert_eq!(routes.find(path), None, "{path}");
    }
}
