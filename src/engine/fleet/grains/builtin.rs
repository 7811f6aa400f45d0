//! The names of the grains that Salt sets by itself, on any platform.

const BEFORE_THE_FILE: &str = "\
    biosreleasedate biosvendor biosversion boardname cpu_flags cpu_model cpuarch cwd disks dns \
    domain fibre_channel_host fqdn fqdn_ip4 fqdn_ip6 fqdns gpus host hwaddr_interfaces id init \
    ip4_gw ip4_interfaces ip6_gw ip6_interfaces ip_gw ip_interfaces ipv4 ipv6 kernel \
    kernelparams kernelrelease kernelversion locale_info localhost machine_id manufacturer \
    master mem_total model_name motherboard nodename num_cpus num_gpus os os_family osarch \
    osbuild oscodename osfinger osfullname osmajorrelease osmanufacturer osrelease \
    osrelease_info osservicepack osversion path productname ps pythonexecutable pythonpath \
    pythonversion saltpath saltversion saltversioninfo selinux serialnumber server_id ssds \
    swap_total systemd systemfirmware systemfirmwaredate systempath timezone uuid virtual \
    virtual_subtype windowsdomain windowsdomaintype zmqversion";

/// Salt sets these in modules that run after the grains file is read.
const AFTER_THE_FILE: &str = "\
    ca_truststore efi efi-secure-boot fc_wwn gid groupname iscsi_iqn lvm mdadm nvme_nqn opts \
    package pending_reboot pid shell transactional uid username zfs_feature_flags zfs_support \
    zpool";

pub fn is_core(name: &str) -> bool {
    name.starts_with("lsb_distrib_")
        || name.starts_with("virtual_hv_")
        || BEFORE_THE_FILE.split(' ').any(|known| known == name)
        || is_set_after_the_file(name)
}

pub fn is_set_after_the_file(name: &str) -> bool {
    AFTER_THE_FILE.split(' ').any(|known| known == name)
}
