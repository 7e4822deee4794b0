# The package on this machine, from `make deb`.
yescrypt_package: libpam-yescrypt.deb

# The text of `yescryptctl export`. Keep it in a vault, as `ansible-vault encrypt_string` makes it.
yescrypt_export: ""

# The key for new hashes, among those in the export.
yescrypt_key: main

# Keys to set aside, once an earlier run has moved every host to another. Take them out of the
# export at the same time, or each run adds them again.
yescrypt_retired_keys: []

# none, tpm2 or external. With external, run the role again after each boot.
yescrypt_seal: none
yescrypt_tpm2_device: auto
yescrypt_tpm2_pcrs: ""

# More for `yescryptctl setup`, such as [--rescue-without-password] or [--portable-user, ada].
yescrypt_setup_arguments: []
