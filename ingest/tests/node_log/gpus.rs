use super::*;

const UUID: &str = "GPU-0a1b2c3d-0000-1111-2222-333344445555";

/// Each GPU as its UUID, serial, address, model and day.
fn gpus(text: &str) -> Vec<String> {
    let describe = |entry| {
        let Entry::Gpu(gpu) = entry else { panic!("{entry:?}") };
        let facts = [gpu.uuid, gpu.serial, gpu.address, gpu.model].map(|fact| fact.unwrap_or("-".into()));
        format!("{} {}", facts.join(" "), gpu.at.format("%d")).replace(UUID, "U")
    };
    entries(options(), &text.replace("$U", UUID)).into_iter().map(describe).collect()
}

#[test]
fn every_form_of_nvidia_smi_gives_the_same_gpu() {
    for text in [
        "timestamp, name, serial, uuid, pci.bus_id\r\n2024/01/31 14:30:00.120, H100, 1650001, $U, 00000000:9B:00.0\r\n",
        "GPUs of n1\n\n\"Timestamp\";\"Name\";\"Serial\";\"UUID\";\"PCI.Bus_Id\"\n2024/01/31 14:30:00;H100;1650001;$U;00000000:9B:00.0\n",
        "\n==============NVSMI LOG==============\n\nTimestamp      : Wed Jan 31 14:30:00 2024\n\nGPU 00000000:9B:00.0\n    \
         Product Name      : H100\n    Serial Number     : 1650001\n    GPU UUID     : $U\n    Processes\n        Name     : python\n",
        "<?xml version=\"1.0\" ?>\n<nvidia_smi_log>\n\t<timestamp>Wed Jan 31 14:30:00 2024</timestamp>\n\t<gpu id=\"00000000:9B:00.0\">\n\
         <product_name>H100</product_name>\n<serial>1650001</serial>\n<uuid>$U</uuid>\n</gpu>\n</nvidia_smi_log>\n",
    ] {
        assert_eq!(gpus(text), ["U 1650001 0000:9b:00 H100 31"], "{text}");
    }
    assert_eq!(gpus("GPU 0: H100 (UUID: $U)\n  MIG 1g Device 0: (UUID: MIG-1)\n"), ["U - - H100 10"]);
}

#[test]
fn the_driver_names_a_gpu_and_then_its_board() {
    let log = "[1.5] NVRM: GPU at PCI:0000:9b:00: $U\n[1.5] NVRM: GPU Board Serial Number: 1650001\n";
    assert_eq!(gpus(log), ["U - 0000:9b:00 - 10", "- 1650001 - - 10"]);
}

#[test]
fn a_stand_in_for_a_serial_or_a_uuid_is_none() {
    for serial in ["0", "0000000000000", "N/A", "[N/A]", "[Unknown Error]"] {
        assert_eq!(gpus(&format!("uuid, serial\n$U, {serial}\n")), ["U - - - 10"]);
    }
    assert!(gpus("[1.5] NVRM: GPU at PCI:0000:9b:00: GPU-00000000-0000-0000-0000-000000000000").is_empty());
}
