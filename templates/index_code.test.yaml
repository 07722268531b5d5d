cases:
  - name: the index stands although there is no model
    event: RepoAdded
    input: {repo_id: app}
    steps:
      index: {output: {files: 3}}
      analyze: {error: the agent has no model}
    expect:
      state: {index_summary: {files: 3}}

  - name: it needs a repository
    expect: {status: refused, error: repo_id}
