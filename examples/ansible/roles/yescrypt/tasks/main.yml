# Ansible silently drops pipelining for `su`, for some connections, and when it keeps remote files.
# The module then runs from a file, whose name its interpreter's command line shows.
- name: Find out whether secrets would pass through the host's disk
  ansible.builtin.shell: cat /proc/$PPID/cmdline
  vars:
    ansible_pipelining: true
    ansible_ssh_pipelining: true
  check_mode: false
  changed_when: false
  register: yescrypt_interpreter

- name: Stop if they would
  ansible.builtin.assert:
    that: "'AnsiballZ' not in yescrypt_interpreter.stdout"
    fail_msg: >-
      Ansible cannot pipeline to this host, so it would write the secrets to its disk. Use the ssh
      connection, sudo rather than su, and no ANSIBLE_KEEP_REMOTE_FILES.
    quiet: true

- name: Copy the package
  ansible.builtin.copy:
    src: "{{ yescrypt_package }}"
    dest: /var/cache/libpam-yescrypt.deb
    mode: "0644"
  register: yescrypt_copy

- name: End a check on a host that lacks this package
  ansible.builtin.meta: end_host
  when: ansible_check_mode and yescrypt_copy is changed

- name: Install it
  ansible.builtin.apt:
    deb: /var/cache/libpam-yescrypt.deb

# This comes first, since a sealed host would wait for a key that is no longer in the export.
- name: Set old keys aside, unless an account needs them
  ansible.builtin.include_tasks: step.yml
  vars:
    yescrypt_arguments: [key, remove, "{{ item }}", --if-present]
  loop: "{{ yescrypt_retired_keys }}"

- name: Give the host its secrets, in memory only if they are to be sealed
  ansible.builtin.include_tasks: step.yml
  vars:
    yescrypt_arguments: ["{{ 'import' if yescrypt_seal == 'none' else 'unlock' }}"]
    yescrypt_input: "{{ yescrypt_export }}"

- name: Seal them
  ansible.builtin.include_tasks: step.yml
  vars:
    yescrypt_arguments: >-
      {{ ['seal', '--with', yescrypt_seal]
         + (['--tpm2-device', yescrypt_tpm2_device, '--tpm2-pcrs', yescrypt_tpm2_pcrs]
            if yescrypt_seal == 'tpm2' else []) }}
  when: yescrypt_seal != "none"

- name: Load its ROMs
  ansible.builtin.include_tasks: step.yml
  vars:
    yescrypt_arguments: [rom, load]

- name: Go on only if every host has them
  ansible.builtin.assert:
    that: ansible_play_batch | length == ansible_play_hosts_all | length
    fail_msg: A hash under a new key would lock its user out of the hosts that lack that key.
    quiet: true
  when: not ansible_check_mode

- name: Set the policy and switch the PAM stacks
  ansible.builtin.include_tasks: step.yml
  vars:
    yescrypt_arguments: "{{ ['setup', '--key', yescrypt_key] + yescrypt_setup_arguments }}"

- name: Move the hashes to the key
  ansible.builtin.include_tasks: step.yml
  vars:
    yescrypt_arguments: [key, apply, "{{ yescrypt_key }}"]

- name: Protect the others
  ansible.builtin.include_tasks: step.yml
  vars:
    yescrypt_arguments: [protect]

- name: See that everyone can log in
  ansible.builtin.command: yescryptctl status
  check_mode: false
  changed_when: false
