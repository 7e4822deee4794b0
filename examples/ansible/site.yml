# ansible-playbook -i inventory site.yml --ask-vault-pass
#
# Run it on all hosts that share hashes at once: with neither --limit nor serial.
- name: Protect the password hashes
  hosts: all
  become: true
  gather_facts: false
  # If one host cannot take a new key, no other may start to use it.
  any_errors_fatal: true
  roles:
    - yescrypt
