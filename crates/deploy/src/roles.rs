//! The agents that `new` can make without a repository to copy.

use crate::File;
use crate::template::quote;

/// Each one's name, the role in its manifest, and its soul.
pub const ROLES: [(&str, &str, &str); 4] = [
    ("backend", "backend engineer", include_str!("roles/backend.md")),
    ("frontend", "frontend engineer", include_str!("roles/frontend.md")),
    ("product-manager", "product manager", include_str!("roles/product-manager.md")),
    ("reviewer", "reviewer", include_str!("roles/reviewer.md")),
];

pub const BOARD: &str = "# Tasks\n";

/// The files of an agent `name` that is made from one of [`ROLES`].
pub fn role(template: &str, name: &str) -> Option<Vec<File>> {
    let wanted = template.to_lowercase().replace([' ', '_'], "-");
    let (_, role, soul) = ROLES.iter().find(|(known, ..)| *known == wanted)?;
    let manifest = format!(
        "spec_version: \"0.1.0\"\nname: {}\nversion: 0.1.0\ndescription: A {role}\nrole: {role}\n",
        quote(name)
    );
    let files = [
        ("agent.yaml", &*manifest),
        ("SOUL.md", soul),
        ("memory/MEMORY.md", "# Memory\n"),
        (".gitignore", ".gitagent/\n"),
    ];
    Some(files.map(|(path, text)| File { path: path.into(), text: text.into() }).into())
}
