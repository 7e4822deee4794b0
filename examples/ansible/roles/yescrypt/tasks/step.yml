# Runs yescryptctl with yescrypt_arguments, and takes its word on whether anything changed.
- name: Run yescryptctl {{ yescrypt_arguments | join(' ') }}
  ansible.builtin.command:
    argv: "{{ ['yescryptctl'] + yescrypt_arguments + yescrypt_flags }}"
    stdin: "{{ yescrypt_input | default(omit) }}"
  vars:
    yescrypt_flags: "{{ ['--json', '--dry-run'] if ansible_check_mode else ['--json'] }}"
    # Without pipelining, Ansible writes a task's arguments to the host's disk, secrets included.
    ansible_pipelining: true
    ansible_ssh_pipelining: true
  check_mode: false
  no_log: "{{ yescrypt_input is defined }}"
  register: yescrypt_step
  changed_when: yescrypt_step.rc == 0 and (yescrypt_step.stdout | from_json).changed
  failed_when: false

# The error holds no secret, so it is shown even where the task above is hidden.
- name: Stop at an error
  ansible.builtin.fail:
    msg: "{{ yescrypt_step.stderr }}"
  when: yescrypt_step.rc != 0

# Each step stands on the one before, so a check cannot see past the first change.
- name: End a check at the first change
  ansible.builtin.meta: end_host
  when: ansible_check_mode and yescrypt_step is changed
