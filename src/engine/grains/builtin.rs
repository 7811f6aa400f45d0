//! The names of the grains that Salt sets by itself, on any platform.

const NAMES: &str = "\
    biosreleasedate biosvendor biosversion boardname ca_truststore cpu_flags cpu_model cpuarch cwd \
    disks dns domain efi efi-secure-boot fc_wwn fibre_channel_host fqdn fqdn_ip4 fqdn_ip6 fqdns gid \
    gpus groupname host hwaddr_interfaces id init ip4_gw ip4_interfaces ip6_gw ip6_interfaces ip_gw \
    ip_interfaces ipv4 ipv6 iscsi_iqn kernel kernelparams kernelrelease kernelversion locale_info \
    localhost lvm machine_id manufacturer master mdadm mem_total model_name motherboard nodename \
    num_cpus num_gpus nvme_nqn opts os os_family osarch osbuild oscodename osfinger osfullname \
    osmajorrelease osmanufacturer osrelease osrelease_info osservicepack osversion package path \
    pending_reboot pid productname ps pythonexecutable pythonpath pythonversion saltpath \
    saltversion saltversioninfo selinux serialnumber server_id shell ssds swap_total systemd \
    systemfirmware systemfirmwaredate systempath timezone transactional uid username uuid virtual \
    virtual_subtype windowsdomain windowsdomaintype zfs_feature_flags zfs_support zmqversion zpool";

pub fn is_core(name: &str) -> bool {
    name.starts_with("lsb_distrib_")
        || name.starts_with("virtual_hv_")
        || NAMES.split(' ').any(|known| known == name)
}
