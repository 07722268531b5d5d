cases:
  - name: the digest goes to the default space
    input: {repo_full_name: acme/app}
    steps:
      gather: {output: []}
      summarize: {output: None are open.}
      room: {output: pr-digest}
    expect:
      with:
        room: {spaceId: pr-digest, spaceName: Pull request digests}
        post: {spaceId: pr-digest, content: None are open.}
