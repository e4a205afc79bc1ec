# The config file of errand.service. docs/serve.md has every key.
store: /var/lib/errand/errand.db
listen: 127.0.0.1:7087
jobs: /etc/errand/jobs
