# shellcheck shell=sh disable=SC2154
# A ROM is spread over NUMA nodes, and takes reserved 1 GiB pages where they suffice.

make_tree
in_tree dpkg -i /root/package.deb
make_disk

boot two_nodes --kernel 'lsm=landlock,yama hugepagesz=1G hugepages=1' -cpu qemu64,+pdpe1gb -m 4G \
    -object memory-backend-ram,id=first,size=1G -numa node,nodeid=0,cpus=0,memdev=first \
    -object memory-backend-ram,id=second,size=3G -numa node,nodeid=1,memdev=second
