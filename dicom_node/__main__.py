from dicom_node.cli.main import main

main()
